#include "verbs/shortcut.hpp"

namespace tern::verbs {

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

void Shortcut::reap() {
    std::array<ibv_wc, 8> room;
    for (const ibv_wc& completion : completions_.poll(room)) {
        if (completion.status == IBV_WC_SUCCESS)
            finished_ = std::bit_cast<Progress>(completion.wr_id);
        else
            pair_.mark_failed();
    }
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
