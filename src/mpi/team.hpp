// The ranks of a collective call, and the patterns in which they talk.
#pragma once

#include "mpi/transfer.hpp"

#include <boost/container/small_vector.hpp>

#include <algorithm>
#include <vector>

namespace tern::mpi {

// Each has a tag of its own, so that ranks which make different calls wait rather than mix up their data.
enum class Collective : std::uint32_t {
    barrier = 1,
    broadcast,
    gather,
    scatter,
    allgather,
    alltoall,
    reduce,
    allreduce,
    reduce_scatter,
    scan,
    split
};

// The ranks that take part in one collective call. Messages with no bytes are sent like any other.
class Team {
public:
    Team(const Comm& comm, Collective call) : Team(comm.members, comm.rank, call) {
        if (comm.sides)
            fail(MPI_ERR_UNSUPPORTED_OPERATION,
                 "on an intercommunicator, Tern's only collective is MPI_Barrier; {}", way_out);
        if (size > 2) crowded = comm.crowded ? *comm.crowded : comm.crowded.emplace(find_crowding());
    }

    // Some of a communicator's members, who agree on a tag.
    Team(std::span<const Member> members, int own_rank, int tag)
        : Team(members, own_rank, Collective{1U << 31 | tag}) {}

    // Takes an intercommunicator too.
    static Team of_both_sides(const Comm& comm, Collective call) {
        if (!comm.sides) return {comm, call};
        return {comm.sides->all, comm.rank + (comm.sides->is_first ? 0 : comm.size), call};
    }

    // With a tag of its own, so that ranks whose lengths disagree about the board do not mix up their data.
    [[nodiscard]] Team at_board() const {
        Team team = *this;
        team.tag_ |= 1U << 16;
        return team;
    }

    // The rank that is `distance` further round the ring, for a distance between -size and size.
    [[nodiscard]] int after(int start, MPI_Count distance) const {
        const MPI_Count position = start + distance;
        return static_cast<int>(position < 0       ? position + size
                                : position >= size ? position - size
                                                   : position);
    }

    // For both of these, a rank outside the team is MPI_PROC_NULL.
    [[nodiscard]] Destination to(MPI_Count other) const {
        if (other < 0 || other >= size) return {MPI_PROC_NULL, home(), 0, 0};
        return {members_[other].peer, home(), native_tag(members_[other].context + 1, tag_),
                TERN_SEND_DATA(rank)};
    }

    [[nodiscard]] Source from(MPI_Count other) const {
        const int peer = other < 0 || other >= size ? MPI_PROC_NULL : members_[other].peer;
        return {peer, home(), native_tag(home() + 1, tag_), TERN_EXACT_TAG};
    }

    void send(const Buffer& data, int other) const { mpi::send(data, to(other)); }
    void receive(const Buffer& data, int other) const { mpi::receive(data, from(other)); }

    void exchange(const Buffer& out, MPI_Count next, const Buffer& in, MPI_Count previous) const {
        mpi::exchange(out, to(next), in, from(previous));
    }

    // A short message costs its sender far less than it takes to arrive, so its tree is wide.
    [[nodiscard]] int radix(std::size_t bytes) const {
        if (bytes > 8192) return 2;
        return crowded ? 16 : bytes <= 1024 ? 8 : 4;
    }

    // Both are barriers. The second fails on some rank unless all give the same length.
    [[nodiscard]] bool any(bool flag) const;
    void meet(std::uint64_t bytes = 0) const;

    int size;
    int rank;

    // Whether some host has more ranks than cores. Ranks then take turns, so the best algorithm is the one
    // with the fewest messages and waits in all, not the one with the fewest steps.
    bool crowded = false;

private:
    [[nodiscard]] bool find_crowding() const;
    std::uint64_t through_tree(std::uint64_t value, auto merge) const;

    Team(std::span<const Member> members, int own_rank, Collective call)
        : size(static_cast<int>(members.size())), rank(own_rank), members_(members.data()),
          tag_(static_cast<std::uint32_t>(call)) {}

    [[nodiscard]] Context home() const { return members_[rank].context; }

    const Member* members_;
    std::uint32_t tag_;
};

// Transfers that are started together and waited for together. Those with no bytes are left out.
class Batch {
public:
    explicit Batch(const Team& team) : team_(team) {}
    Batch(const Batch&) = delete;
    ~Batch() {
        if (!requests_.empty()) withdraw();
    }

    void send(const Buffer& data, int rank, Copy copy = Copy::if_scattered);
    void receive(const Buffer& data, int rank);
    void wait();

private:
    void withdraw() noexcept;

    const Team& team_;
    boost::container::small_vector<tern_request_t*, 32> requests_; // for contiguous buffers
    std::vector<Transfer> transfers_;
};

// A k-nomial tree. Places count from the root, and each subtree is a range of them.
class Tree {
public:
    Tree(const Team& team, int root, int radix)
        : team_(team), root_(root), radix_(radix), place_(team.after(team.rank, -root)) {
        while (reach_ < team.size && place_ % (reach_ * radix) == 0) reach_ *= radix;
    }

    [[nodiscard]] bool is_root() const { return place_ == 0; }
    [[nodiscard]] int parent() const { return team_.after(root_, place_ - place_ % (reach_ * radix_)); }
    [[nodiscard]] MPI_Count size() const { return std::min(reach_, team_.size - place_); }

    // Both call visit(rank, its distance from this place, the size of its subtree).
    void children_in_order(auto visit) const {
        for (MPI_Count step = 1; step < reach_; step *= radix_) level(step, visit);
    }

    void largest_children_first(auto visit) const {
        for (MPI_Count step = reach_ / radix_; step > 0; step /= radix_) level(step, visit);
    }

private:
    void level(MPI_Count step, auto& visit) const {
        for (MPI_Count offset = step; offset < std::min(step * radix_, size()); offset += step)
            visit(team_.after(root_, place_ + offset), offset, std::min(step, size() - offset));
    }

    const Team& team_;
    int root_;
    MPI_Count radix_;
    MPI_Count place_;
    MPI_Count reach_ = 1;
};

} // namespace tern::mpi
