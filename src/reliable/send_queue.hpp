// The packets to one peer, from the oldest that is unacknowledged to the one being filled.
#pragma once

#include "reliable/wire.hpp"

#include <boost/circular_buffer.hpp>

namespace tern::reliable {

struct Outgoing {
    enum class State : std::uint8_t { queued, in_flight, lost, arrived };

    // Holds the records, with room for the headers before them. Null if the packet is a single piece whose
    // bytes are borrowed, or has arrived.
    std::byte* buffer;
    const std::byte* payload;
    Handle handle; // of a borrowed piece
    std::uint16_t size;
    Turn turn = 0;
    Time sent{};
    State state = State::queued;
    std::uint8_t rail = 0;
    std::uint8_t losses = 0;
    std::uint8_t fragments_sent = 0; // if the link took only some
    bool resent = false;

    [[nodiscard]] bool borrowed() const { return buffer == nullptr; }
    [[nodiscard]] std::size_t records_size() const { return size + (borrowed() ? sizeof(RecordHeader) : 0); }
    [[nodiscard]] bool flying_on(std::size_t which) const {
        return state == State::in_flight && rail == which;
    }

    // What precedes a borrowed payload.
    [[nodiscard]] RecordHeader piece_header() const {
        return RecordHeader::make(RecordKind::piece, size, static_cast<std::uint32_t>(handle));
    }

    Bytes copy_records(std::byte* to) const {
        if (borrowed()) copy_bytes(to, bytes_of(piece_header()));
        copy_bytes(to + records_size() - size, {payload, size});
        return {to, records_size()};
    }
};

// Packets are first sent in order, so the queued ones are those from `sent` on.
struct SendQueue {
    boost::circular_buffer<Outgoing> packets;
    std::size_t sent = 0;
    std::size_t lost = 0; // how many await a resend

    [[nodiscard]] std::size_t unsent() const { return packets.size() - sent; }
    [[nodiscard]] std::size_t waiting() const { return unsent() + lost; }

    void clear() {
        packets.clear();
        sent = lost = 0;
    }

    void make_room() {
        if (packets.full()) packets.set_capacity(std::max<std::size_t>(4, 2 * packets.capacity()));
    }
};

} // namespace tern::reliable
