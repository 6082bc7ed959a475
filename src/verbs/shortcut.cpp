#include "verbs/shortcut.hpp"

namespace tern::verbs {
namespace {

// The status is one byte, which cannot arrive in part. It is zero until the other end is open.
constexpr std::uint8_t present = 0x80;
constexpr std::uint8_t awake = 0x40;
constexpr std::uint8_t halves_cleared = 0x3f;
constexpr std::uint32_t half = Shortcut::ring_size / 2;

constexpr std::uint32_t depth = 128;
constexpr std::uint32_t kept_for_status = 8;
constexpr std::uint32_t signal_interval = 48;

// A rank that sleeps between messages would otherwise write its status twice for each.
constexpr unsigned sends_to_wake = 8;

} // namespace

Shortcut::Shortcut(Port& port, const Path& path)
    : port_(port), pages_(port, outbound_offset + ring_extent, write_remotely), completions_(port, depth),
      pair_(port, completions_, IBV_QPT_RC,
            {depth, 1, 1, 1, static_cast<std::uint32_t>(port.context().settings.verbs_inline)}),
      own_{port.contact(pair_.number()),
           reinterpret_cast<std::uintptr_t>(inbound()),
           pages_.remote_key(),
           random_bits(31) + 1,
           Invitation::nobody,
           static_cast<std::uint16_t>(path.mtu),
           port.limits().local_ca_ack_delay} {
    for (unsigned value = 0; value <= UINT8_MAX; ++value)
        pages_.data()[values_offset + value] = static_cast<std::byte>(value);
}

void Shortcut::connect(const Path& path, const Invitation& theirs) {
    pair_.connect(path, {.peer_queue_pair = queue_pair_of(theirs.contact),
                         .first_packet = (own_.name ^ theirs.name) & 0xffffffU,
                         .mtu = static_cast<ibv_mtu>(std::min(own_.mtu, theirs.mtu)),
                         .peer_ack_delay = static_cast<std::uint8_t>(theirs.ack_delay),
                         .access = IBV_ACCESS_REMOTE_WRITE});
    own_.partner = theirs.name;
    peer_ring_ = theirs.ring;
    peer_key_ = theirs.key;
}

[[gnu::noinline]] void Shortcut::open() {
    if (std::exchange(open_, true)) return;
    ++port_.context().stats.shortcuts_opened;
    report();
}

// The acquire pairs with the peer's clearing of its ring, before it reported that.
std::uint8_t Shortcut::peer_status() const {
    return std::atomic_ref(*reinterpret_cast<std::uint8_t*>(pages_.data() + status_offset))
        .load(std::memory_order_acquire);
}

[[gnu::flatten]] bool Shortcut::take(std::span<const Datagram> datagrams) {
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

bool Shortcut::has_room(std::uint32_t room) const {
    const std::uint32_t end = posted_.position + room;
    const std::uint8_t status = peer_status();
    const std::uint32_t halves_ahead = ((end + half - 1) / half - status) & halves_cleared;
    return (status & awake) != 0 && halves_ahead <= ring_size / half &&
           end - finished_.position <= ring_size &&
           posted_.writes - finished_.writes < depth - kept_for_status;
}

bool Shortcut::write(const Datagram& datagram) {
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

void Shortcut::post(Bytes bytes, std::size_t offset) {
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

void Shortcut::reap() {
    std::array<ibv_wc, 8> room;
    for (const ibv_wc& completion : completions_.poll(room)) {
        if (completion.status == IBV_WC_SUCCESS)
            finished_ = std::bit_cast<Progress>(completion.wr_id);
        else
            pair_.mark_failed();
    }
}

void Shortcut::clear() {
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

[[gnu::noinline]] void Shortcut::report() {
    const auto status = static_cast<std::uint8_t>(present | (sends_until_awake_ == 0 ? awake : 0) |
                                                  (cleared_ / half & halves_cleared));
    if (!open_ || status == reported_ || !pair_.sound() || posted_.writes - finished_.writes == depth) return;
    reported_ = status;
    post({pages_.data() + values_offset + status, 1}, status_offset);
}

void Shortcut::doze() {
    sends_until_awake_ = sends_to_wake;
    report();
}

bool Shortcut::tend() {
    if (own_.partner == Invitation::nobody) return true;
    reap();
    report();
    return pair_.sound();
}

} // namespace tern::verbs
