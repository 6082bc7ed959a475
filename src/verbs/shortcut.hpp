// A reliable connection to one busy peer, over which each end writes datagrams into a ring that the other
// polls. That spares the receiving adapter a receive and a completion.
//
// It promises no more than UD does. A write wakes nobody, so each end keeps the other told, in one byte,
// whether it is polling and how far it has read. Whatever crosses with that byte, or is written to an end
// that has gone, is resent by UD like any lost datagram.
#pragma once

#include "verbs/frame.hpp"
#include "verbs/pinned.hpp"
#include "verbs/queue_pair.hpp"

namespace tern::verbs {

// The note with which one end offers a shortcut, and the other answers.
struct Invitation {
    static constexpr std::uint32_t nobody = 0;

    VerbsContact contact; // with the RC queue pair
    std::uint64_t ring;
    std::uint32_t key;
    std::uint32_t name;    // random, and new for each shortcut
    std::uint32_t partner; // the name of the end that this one is connected to
    std::uint16_t mtu;     // an ibv_mtu
    std::uint16_t ack_delay;
};

class Shortcut {
public:
    static constexpr std::uint32_t ring_size = 32 * KiB;
    // With an estimate for the adapter's own queues.
    static constexpr std::size_t locked_bytes = 128 * KiB;

    // The path is known. This and connect() throw Error.
    Shortcut(Port& port, const Path& path);

    [[nodiscard]] const Invitation& invitation() const { return own_; }
    void connect(const Path& path, const Invitation& theirs);
    // The other end has shown that it is connected to this one.
    void open();
    [[nodiscard]] bool is_open() const { return open_; }

    // Sees every batch for the peer, and says whether it has sent this one.
    bool take(std::span<const Datagram> datagrams);

    // Adds what has arrived, which stays valid until the next call.
    void receive(std::vector<Bytes>& arrived) {
        if (read_ != cleared_) clear();
        while (read_ - cleared_ < ring_size) {
            const Bytes datagram = frame::read(inbound() + read_ % ring_size);
            if (datagram.empty()) break;
            arrived.push_back(datagram);
            read_ += frame::room(datagram.size());
        }
    }

    // Sends the peer back to UD, until this end has been sending for a while.
    void doze();
    // Whether it has carried or seen traffic since the last call.
    bool take_used() { return std::exchange(used_, false); }
    // Changes with each frame that is written or read.
    [[nodiscard]] std::uint32_t mileage() const { return posted_.position + read_; }
    // Catches up on what is not urgent. False once it has failed.
    bool tend();

private:
    // The status is one byte, which cannot arrive in part. It is zero until the other end is open.
    static constexpr std::uint8_t present = 0x80;
    static constexpr std::uint8_t awake = 0x40;
    static constexpr std::uint8_t halves_cleared = 0x3f;
    static constexpr std::uint32_t half = ring_size / 2;

    static constexpr std::uint32_t depth = 128;
    static constexpr std::uint32_t kept_for_status = 8;
    static constexpr std::uint32_t signal_interval = 48;

    // A rank that sleeps between messages would otherwise write its status twice for each.
    static constexpr unsigned sends_to_wake = 8;

    // A frame that starts in a ring is not split at its end, but runs on.
    static constexpr std::size_t ring_extent = ring_size + frame::room(frame::longest_datagram);
    static constexpr std::size_t status_offset = ring_extent;
    // Every value of a byte, so that a status needs no inline data and its source never changes.
    static constexpr std::size_t values_offset = status_offset + cache_line;
    static constexpr std::size_t outbound_offset = values_offset + 256;

    // How many writes, and how far into the ring.
    struct Progress {
        std::uint32_t writes;
        std::uint32_t position;
    };

    [[nodiscard]] std::byte* inbound() const { return pages_.data(); }
    [[nodiscard]] std::uint8_t peer_status() const;
    [[nodiscard]] bool has_room(std::uint32_t room) const;
    bool write(const Datagram& datagram);
    void post(Bytes bytes, std::size_t offset);
    void reap();
    void clear();
    void report();

    Port& port_;
    PinnedPages pages_; // the peer's frames, its status, and a copy of its ring for this end's frames
    CompletionQueue completions_;
    QueuePair pair_;
    Invitation own_;
    std::uint64_t peer_ring_ = 0;
    std::uint32_t peer_key_ = 0;

    Progress posted_{};
    Progress signalled_{};
    Progress finished_{};

    std::uint32_t read_ = 0;
    std::uint32_t cleared_ = 0;
    unsigned sends_until_awake_ = 0;
    std::uint8_t reported_ = 0;
    bool open_ = false;
    bool taking_ = false; // no data that went by UD can still be on its way
    bool used_ = false;
};

// ---- What every frame goes through ----

// The acquire pairs with the peer's clearing of its ring, before it reported that.
inline std::uint8_t Shortcut::peer_status() const {
    return std::atomic_ref(*reinterpret_cast<std::uint8_t*>(pages_.data() + status_offset))
        .load(std::memory_order_acquire);
}

inline bool Shortcut::take(std::span<const Datagram> datagrams) {
    if (!open_) [[unlikely]] {
        if (peer_status() == 0) return false;
        open();
    }
    used_ = true;
    if (sends_until_awake_ != 0 && --sends_until_awake_ == 0) [[unlikely]]
        report();

    // A stream is better off in UD's far deeper queues.
    if (datagrams.size() != 1) return taking_ = false;
    const Datagram& datagram = datagrams.front();
    if (datagram.haste == Haste::none) return false;
    return taking_ = (taking_ || datagram.haste == Haste::leads) && write(datagram);
}

inline bool Shortcut::has_room(std::uint32_t room) const {
    const std::uint32_t end = posted_.position + room;
    const std::uint8_t status = peer_status();
    const std::uint32_t halves_ahead = ((end + half - 1) / half - status) & halves_cleared;
    return (status & awake) != 0 && halves_ahead <= ring_size / half &&
           end - finished_.position <= ring_size &&
           posted_.writes - finished_.writes < depth - kept_for_status;
}

inline bool Shortcut::write(const Datagram& datagram) {
    const std::size_t size = datagram.size();
    if (size > frame::longest_datagram || !has_room(frame::room(size)) || !pair_.sound()) return false;
    const std::size_t offset = posted_.position % ring_size;
    std::byte* const copy = pages_.data() + outbound_offset + offset;
    frame::write(copy, datagram);
    posted_.position += frame::room(size);
    post({copy, frame::length(size)}, offset);
    ++port_.context().stats.shortcut_packets_sent;
    return true;
}

inline void Shortcut::post(Bytes bytes, std::size_t offset) {
    ++posted_.writes;
    ibv_sge source = segment(bytes.data(), bytes.size(), pages_.key());
    ibv_send_wr request;
    request.wr_id = std::bit_cast<std::uint64_t>(posted_);
    request.next = nullptr;
    request.sg_list = &source;
    request.num_sge = 1;
    request.opcode = IBV_WR_RDMA_WRITE;
    request.send_flags = bytes.size() <= pair_.most_inline() ? unsigned{IBV_SEND_INLINE} : 0;
    request.wr.rdma = {peer_ring_ + offset, peer_key_};
    const bool signals = posted_.writes - signalled_.writes >= signal_interval ||
                         posted_.position - signalled_.position >= half / 2;
    if (signals) request.send_flags |= IBV_SEND_SIGNALED;
    pair_.post(request);
    if (!signals) return;
    signalled_ = posted_;
    reap();
}

inline void Shortcut::clear() {
    const std::uint32_t before = cleared_;
    while (cleared_ != read_) {
        std::byte* const start = inbound() + cleared_ % ring_size;
        // The peer can have changed the size since it was read.
        const std::size_t size = std::min<std::size_t>(load<std::uint16_t>(start), frame::longest_datagram);
        for (std::size_t line = 0; line != frame::room(size); line += cache_line)
            std::memset(start + line, 0, cache_line);
        cleared_ += std::min(frame::room(size), read_ - cleared_);
    }
    used_ = true;
    if (cleared_ / half != before / half) report();
}

} // namespace tern::verbs
