// The payloads of the protocol's records. docs/protocol.md says how they are used.
#pragma once

#include "base/record.hpp"

namespace tern {

// No setting allows a longer eager message.
inline constexpr std::size_t max_eager = 1 * MiB;

enum class Manner : std::uint32_t {
    eager,       // pieces follow at once; `done`, if the send has a handle, when they have arrived
    synchronous, // the same, but `done` only once a receive has matched too
    rendezvous,  // nothing follows until the receiver accepts
};

// A short eager message's bytes follow it in the same record.
struct Opening {
    std::uint64_t length;
    std::uint64_t address; // of a rendezvous's buffer
    Handle send;
    Manner manner;
};

// The bytes of a rendezvous that the receiver wants as pieces.
struct Acceptance {
    std::uint64_t from;
    std::uint64_t to;
};

constexpr std::uint32_t on_wire(Handle handle) { return static_cast<std::uint32_t>(handle); }

} // namespace tern
