// The unit that every transport carries, in order and exactly once: a header, then its payload.
#pragma once

#include "base/bytes.hpp"

namespace tern {

// docs/protocol.md says what each kind's fields and payload hold.
enum class RecordKind : std::uint8_t {
    none,
    message, // a whole eager message
    opening, // the envelope of any other message
    piece,   // more of a message; a transport may split it anywhere
    accept,
    done,
    cancel,
    cancelled,
    ask,
    credit,
    recall,
    release,
    barrier,
    diagnosis, // between the endpoints that look for a deadlock
    bulk,      // between two bulk movers
    traced,    // a message whose arrival a trace must see
    // Shared memory keeps these to itself.
    shm_hello,
    shm_from,
    shm_enter,
    shm_evict,
    shm_leave,
    shm_tray,
    shm_brief = 32, // and the eight after it
};

//  0      1                4                8                               16
//  +------+----------------+----------------+--------------------------------+---------
//  | kind | payload length |      data      |              tag               | payload
//  +------+----------------+----------------+--------------------------------+---------
struct RecordHeader {
    std::uint32_t word; // the kind in bits 0-6 and the length in bits 8-31; bit 7 is the transport's
    std::uint32_t data;
    std::uint64_t tag;

    static constexpr std::uint32_t transport_bit = 0x80;

    static constexpr RecordHeader make(RecordKind kind, std::size_t length, std::uint32_t data = 0,
                                       std::uint64_t tag = 0) {
        return {static_cast<std::uint32_t>(kind) | static_cast<std::uint32_t>(length) << 8, data, tag};
    }
    [[nodiscard]] constexpr RecordKind kind() const { return static_cast<RecordKind>(word & 0x7f); }
    [[nodiscard]] constexpr std::size_t length() const { return word >> 8; }
};
static_assert(sizeof(RecordHeader) == 16);

// Every transport takes a record with this much payload, whatever its MTU.
inline constexpr std::size_t guaranteed_payload = 96;

// Names a request to the peer that takes part in it. Zero names none.
enum class Handle : std::uint32_t { none };

} // namespace tern
