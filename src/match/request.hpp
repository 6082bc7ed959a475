// A send, a receive, or a message that arrived before its receive.
#pragma once

#include "base/address.hpp"
#include "base/record.hpp"

#include <boost/intrusive/list.hpp>

#include <memory>

// The C API's handles point at requests.
struct tern_request {};
struct tern_message {};

namespace tern {

inline constexpr PeerId any_source{static_cast<std::uint32_t>(TERN_ANY_SOURCE)};

struct Envelope {
    std::uint64_t tag;
    PeerId source;
};

// The messages that a receive or a probe accepts.
struct Pattern {
    std::uint64_t tag;
    std::uint64_t mask;
    PeerId source;

    [[nodiscard]] bool admits(Envelope envelope) const {
        return ((envelope.tag ^ tag) & mask) == 0 && (source == envelope.source || source == any_source);
    }
};

enum class Role : std::uint8_t { send, receive, message };

enum class Stage : std::uint8_t {
    // A receive
    posted,
    // A send
    queued,    // in its peer's backlog; the peer knows nothing of it
    streaming, // in its peer's backlog, with bytes still to go
    awaiting,  // the peer's accept or done
    // A receive or a message
    fetching, // a bulk mover has the buffer
    filling,  // pieces are on their way
    // A message
    offered, // its payload is still with the sender
    // All
    complete,
    retired,
};

// Who retires a request. Only the program's go on the completed queue.
enum class Owner : std::uint8_t { program, blocking_call, nobody };

struct IndexEntry;

using RequestHook =
    boost::intrusive::list_base_hook<boost::intrusive::link_mode<boost::intrusive::normal_link>>;

// It is in at most one list at a time. A small message's send or receive touches the first line, and
// a receive's `capacity` and `mask`.
struct alignas(64) Request : tern_request, tern_message, RequestHook {
    std::uint64_t tag;
    std::size_t length; // of the message, as sent
    union {
        void* context;     // a send's or receive's
        Request* claimant; // a message's: the receive that matched it while it was filling
    };
    union {
        const std::byte* payload; // a send's
        std::byte* buffer;
    };
    PeerId peer;
    std::uint32_t data;

    // Cleared together when the request starts.
    struct alignas(8) State {
        Role role;
        Stage stage;
        std::int8_t result = TERN_OK;
        Owner owner = Owner::program;
        bool synchronous = false;
        bool cancelling = false;
        bool indexed = false;
        bool rendezvous = false;
    } state;

    std::size_t capacity; // of `buffer`; for a send, the end of what the receiver wants
    union {
        std::uint64_t mask; // while a receive is posted
        std::size_t moved;  // from then on
    };
    IndexEntry* entries; // while indexed
    Handle handle;       // by which the peer names this request
    Handle remote;       // by which to name the peer's

    // A message's payload: here if it is this short, else in `spill`, unless the sender still has it.
    union {
        std::array<std::byte, 24> nest;
        std::uint64_t remote_address;
    };
    std::unique_ptr<std::byte[]> spill; // NOLINT(*-avoid-c-arrays)

    [[nodiscard]] Envelope envelope() const { return {tag, peer}; }
    [[nodiscard]] Pattern pattern() const { return {tag, mask, peer}; }
    [[nodiscard]] bool complete() const { return state.stage == Stage::complete; }
    [[nodiscard]] tern_result_t result() const { return static_cast<tern_result_t>(state.result); }
};
static_assert(sizeof(Request) == 128);

using RequestList = boost::intrusive::list<Request, boost::intrusive::constant_time_size<false>>;

// Takes a request out of whichever list holds it.
inline void unlink(Request& request) { RequestList::node_algorithms::unlink(request.this_ptr()); }

} // namespace tern
