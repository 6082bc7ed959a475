// Communicators and groups.
//
// A message's native tag is the context in the upper 32 bits and the MPI tag in the lower, and its
// TERN_SEND_DATA is the sender's rank. Each member picks the context on which it receives, from a counter
// that never repeats, and senders use their destination's. So no two communicators can be confused, even
// when threads create them at once or messages outlive them, and creating one needs no agreement.
#pragma once

#include "mpi/handle.hpp"
#include "mpi/labels.hpp"
#include "mpi/runtime.hpp"

#include <memory>
#include <optional>
#include <vector>

namespace tern::mpi {

using Context = std::uint32_t;  // even for point-to-point; the next one is for collectives
using Peers = std::vector<int>; // ranks in MPI_COMM_WORLD

struct Member {
    int peer;
    Context context;
};

// The two groups of an intercommunicator, one after the other, in an order that both agree on.
struct Sides {
    std::vector<Member> all;
    std::size_t boundary;
    bool is_first; // whether this process is in the first

    [[nodiscard]] std::span<const Member> group(bool first) const {
        return first ? std::span(all).first(boundary) : std::span(all).subspan(boundary);
    }
};

struct Axis {
    int size;
    bool periodic;
};

class Board;

struct Comm : Object<Comm, MPI_Comm, MPI_ERR_COMM> {
    static constexpr const char* noun = "communicator";

    [[nodiscard]] std::span<const Member> local() const {
        return sides ? sides->group(sides->is_first) : members;
    }

    [[nodiscard]] bool has(int member) const { return unsigned(member) < unsigned(size); }

    int valid(int member, const char* role, int code = MPI_ERR_RANK) const {
        if (!has(member))
            fail(code, "the {} is {}, but the communicator has ranks 0 to {}", role, member, size - 1);
        return member;
    }

    int size = 0; // of `members`
    int rank = 0;
    Context context = 0;
    std::vector<Member> members; // those that a send or receive can name: an intercommunicator's remote group
    std::optional<Sides> sides;
    std::atomic<MPI_Errhandler> error_handler = MPI_ERRORS_ARE_FATAL;
    mutable std::optional<bool> crowded;                 // agreed in the first collective call that needs it
    mutable std::optional<std::shared_ptr<Board>> board; // likewise; null if there can be none
    std::optional<std::vector<Axis>> grid;
    Labels<MPI_Comm> labels;
};

[[gnu::visibility("hidden")]] extern Comm world;
[[gnu::visibility("hidden")]] extern Comm self;

inline Comm* find_communicator(MPI_Comm handle) {
    if (handle == MPI_COMM_WORLD) [[likely]]
        return world.live() ? &world : nullptr;
    if (handle == MPI_COMM_SELF) return self.live() ? &self : nullptr;
    return Comm::find(handle);
}

[[noreturn, gnu::cold]] void refuse_communicator(MPI_Comm handle);

inline Comm& communicator(MPI_Comm handle) {
    Comm* comm = find_communicator(handle);
    if (!comm) refuse_communicator(handle);
    return *comm;
}

const Comm& intercommunicator(MPI_Comm handle);

// Directs a failure to the error handler of a context's communicator, even one that has been freed.
void blame(Failure& failure, Context context);

void open_communicators();
void close_communicators();

// This process, with a context that it has never used.
Member new_member();

MPI_Comm create_communicator(const Comm& parent, std::vector<Member> members);
MPI_Comm create_communicator(const Comm& parent, Sides sides);
void destroy_communicator(MPI_Comm handle);

// Collective. Gives MPI_COMM_NULL for the color MPI_UNDEFINED.
MPI_Comm split(const Comm& parent, int color, int key);

Peers peers_of(std::span<const Member> members);
const Peers& peers_of(MPI_Group group);
MPI_Group make_group(Peers peers);
int rank_among(const Peers& peers); // of this process, or MPI_UNDEFINED
int compare(const Peers& first, const Peers& second);

// Where each of `wanted` is in `peers`, or MPI_UNDEFINED.
std::vector<int> positions(const Peers& wanted, const Peers& peers);

} // namespace tern::mpi
