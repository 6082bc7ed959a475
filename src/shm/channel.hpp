// The way to one local peer, as base/transport.hpp describes it.
#pragma once

#include "base/transport.hpp"
#include "shm/brief.hpp"
#include "shm/door.hpp"
#include "shm/segment.hpp"

namespace tern::shm {

// Records go through the peer's inbox until there have been enough to earn a private ring, and back to
// the inbox if the peer evicts that ring for being idle. A record in the old place announces each move,
// which keeps them in order.
class Channel {
public:
    Channel(const Address& own, const Door& door, PeerId peer, EndpointId id)
        : own_(own), door_(door), peer_(peer), id_(id) {}

    static constexpr std::size_t max_payload() { return Ring::max_payload; }

    bool try_send(RecordHeader header, Bytes payload, Departure /*departure*/ = Departure::now) {
        if (ring_ == nullptr) [[unlikely]]
            return try_send_by_inbox(header, payload);
        if (!(trays_.suits(payload) ? try_write_by_tray(header, payload) : try_write(header, payload)))
            return false;
        wake();
        return true;
    }

    // Whether the channel has a ring, and its peer is awake. Then try_write() alone sends a record.
    [[nodiscard]] bool is_direct() const { return ring_ != nullptr && !peer_sleeps(); }
    bool try_write(RecordHeader header, Bytes payload) {
        if (reply_.try_write(header, payload, writer_.tail())) return true;
        const bool tiny = Stem::applies_to(header);
        if (tiny && stem_.fits(header)) [[likely]]
            return writer_.try_write(*ring_, Stem::abbreviate(header, payload), {});
        if (!writer_.try_write(*ring_, header, payload)) return false;
        if (tiny) stem_.remember(header);
        return true;
    }

    // The commonest case of that, in a burst. It makes no call, and declines whatever needs more.
    bool try_write_brief(RecordHeader header, Bytes payload) {
        return !reply_.has_turn() && stem_.fits(header) &&
               writer_.try_write_slot(*ring_, Stem::abbreviate(header, payload));
    }

    std::size_t try_stream(Handle handle, Bytes bytes, Custody custody);

    // A rendezvous from the peer has been accepted, or has arrived.
    void begin_inflow() { ++inflows_; }
    void end_inflow() { --inflows_; }

    void clear_the_way() {
        if (ring_ != nullptr) writer_.clear_the_way(*ring_);
    }

    // Null until the peer has answered its door.
    [[nodiscard]] Segment* segment() const { return segment_.get(); }
    [[nodiscard]] pid_t process() const { return process_; }

    // Whether the peer has exited or closed its endpoint since it answered its door.
    bool has_died();

private:
    friend class Hub;
    friend struct Feed;

    // Nothing orders this load with the record's store, so a peer that is just falling asleep can be
    // missed. Its first naps are short for that reason.
    [[nodiscard]] bool peer_sleeps() const { return segment_->asleep.load(std::memory_order_relaxed); }
    void wake() {
        if (peer_sleeps()) [[unlikely]]
            ring_bell();
    }
    [[gnu::cold]] void ring_bell();

    bool try_write_by_tray(RecordHeader header, Bytes payload);
    void attach_line(Segment& segment, std::size_t line, bool first);
    bool try_send_by_inbox(RecordHeader header, Bytes payload);
    bool write_to_inbox(RecordHeader header, Bytes payload);
    void try_enter_ring();
    void leave_ring();
    void disconnect();

    Ring* ring_ = nullptr;
    RingWriter writer_;
    Stem stem_;
    ReplyPort reply_;
    SegmentMapping segment_;
    TrayRack trays_;

    const Address& own_;
    const Door& door_;
    PeerId peer_;
    EndpointId id_;
    pid_t process_ = 0;
    std::uint32_t inbox_load_ = 0;
    std::uint32_t inflows_ = 0;
    bool introduced_ = false;
    bool sends_by_ring_ = false; // whether the peer has a ring in this endpoint's segment
    bool condemned_ = false;
    bool buried_ = false; // nothing more is taken from the peer
};

} // namespace tern::shm
