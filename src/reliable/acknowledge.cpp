// Learns from a peer's headers which packets arrived, and infers which were lost, after RFC 8985.
#include "reliable/engine.hpp"

#include <bit>

namespace tern::reliable {

[[gnu::flatten, gnu::hot]] void Engine::acknowledge(Peer& peer, std::size_t rail, const Header& header,
                                                    Bytes bitmap) {
    peer.path(rail).peer_window = std::max<std::uint16_t>(header.window, 1);
    peer.flow->lanes[rail].throttle.note_senders(header.senders);
    if (!acknowledge_lone(peer, header)) acknowledge_any(peer, rail, header, bitmap);
}

// What the general case comes to when the only packet is answered at its first try. False if that is not so.
bool Engine::acknowledge_lone(Peer& peer, const Header& header) {
    SendQueue& queue = peer.flow->queue;
    Path& path = peer.first_path;
    Lane& lane = peer.flow->lanes[0];
    if (header.ack != peer.oldest + 1 || queue.packets.size() != 1 || header.flags != 0 || peer.further ||
        lane.asking || peer.state != Peer::State::open)
        return false;
    Outgoing& packet = queue.packets.front();
    if (!packet.flying_on(0) || packet.resent || packet.turn != header.echo || packet.turn != path.turn ||
        packet.turn == path.confirmed)
        return false;

    path.confirmed = packet.turn;
    path.timeouts = 0;
    path.sample(now_ - packet.sent);
    note_arrived(peer, packet);
    queue.packets.pop_front();
    queue.sent = 0;
    --outstanding_;
    ++peer.oldest;
    lane.silence = {};
    lane.timeout_at = lane.loss_at = never;
    return true;
}

[[gnu::flatten, gnu::noinline]] void Engine::acknowledge_any(Peer& peer, std::size_t rail,
                                                             const Header& header, Bytes bitmap) {
    Flow& flow = *peer.flow;
    SendQueue& queue = flow.queue;
    Path& path = peer.path(rail);
    Lane& lane = flow.lanes[rail];

    // While data is outstanding only its arrival counts as life: a path may carry probes and nothing longer.
    const std::int32_t acknowledged = distance(peer.oldest, header.ack);
    if (acknowledged > 0 || queue.sent == 0)
        for (std::size_t each = 0; each < rails_.size(); ++each) flow.lanes[each].silence = {};

    // An echo says that earlier turns had their chance, which means nothing without the bitmap.
    const bool confirmed = !header.has(flag::holds_more) && path.confirm(header.echo);
    if (acknowledged <= 0 && !confirmed && bitmap.empty()) return;

    // An echo that had to be repeated includes the peer's timeout, which would then feed on ours.
    const bool timely = confirmed && !header.has(flag::old_echo);
    if (timely && lane.timed_sent != never && header.echo == lane.timed_turn)
        path.sample(now_ - std::exchange(lane.timed_sent, never));
    const auto arrive = [&](std::size_t index) {
        Outgoing& packet = queue.packets[index];
        if (packet.state == Outgoing::State::arrived) return;
        if (timely && packet.flying_on(rail) && packet.turn == header.echo) path.sample(now_ - packet.sent);
        // If it is here before its resend can be, it was only late.
        const bool outran_resend = confirmed && packet.flying_on(rail) && path.overtaken(packet.turn) < 0;
        if (packet.losses != 0 && (packet.state == Outgoing::State::lost || outran_resend)) {
            peer.path(packet.rail).tolerance.note_false_loss();
            peer.path(packet.rail).window.widen(1);
        }
        note_arrived(peer, packet);
    };

    for (std::size_t byte = 0; byte < bitmap.size(); ++byte) {
        for (auto bits = std::to_integer<unsigned>(bitmap[byte]); bits != 0; bits &= bits - 1) {
            const std::int64_t index =
                acknowledged + static_cast<std::int64_t>(header.sequence + 8 * byte) + std::countr_zero(bits);
            if (index >= 0 && std::cmp_less(index, queue.sent)) arrive(static_cast<std::size_t>(index));
        }
    }
    // Backwards, so that the pool gives the buffers out again in the order that they lie in.
    auto count = static_cast<std::size_t>(std::max(acknowledged, 0));
    for (std::size_t index = count; index-- != 0;) arrive(index);
    // A reply may leave while its sender is still delivering what it held, and no timer guards the later ack.
    while (count < queue.sent && queue.packets[count].state == Outgoing::State::arrived) ++count;
    queue.packets.erase_begin(count);
    queue.sent -= count;
    outstanding_ -= count;
    peer.oldest += static_cast<Sequence>(count);

    if (confirmed) {
        const bool was_suspect = path.suspect();
        path.timeouts = 0;
        detect_losses(peer, rail);
        start_timeout(peer, rail);
        if (was_suspect && peer.further) fail_over(peer);
    }
    for (std::size_t each = 0; each < rails_.size(); ++each)
        if (Lane& other = flow.lanes[each]; other.in_flight == 0 && !other.asking) other.timeout_at = never;
    if (queue.waiting() != 0) make_ready(flow);
    if (peer.state == Peer::State::closing && count != 0 && queue.packets.empty()) ask(peer, rail);
}

void Engine::note_arrived(Peer& peer, Outgoing& packet) {
    Flow& flow = *peer.flow;
    Path& path = peer.path(packet.rail);
    Lane& lane = flow.lanes[packet.rail];
    --(packet.state == Outgoing::State::lost ? flow.queue.lost : lane.in_flight);
    if (lane.throttle.active())
        lane.throttle.note_arrival(path.round_trip.smoothed());
    else if (lane.window_in_use)
        path.window.grow();
    path.mtu.note_delivery(sizeof(Header) + packet.records_size());

    packet.state = Outgoing::State::arrived;
    if (packet.buffer != nullptr) send_pool_.give(std::exchange(packet.buffer, nullptr));
}

// A packet is lost once a later turn on its rail has arrived, by enough turns or enough time.
void Engine::detect_losses(Peer& peer, std::size_t rail) {
    Flow& flow = *peer.flow;
    Path& path = peer.path(rail);
    Lane& lane = flow.lanes[rail];
    lane.loss_at = never;
    std::size_t lost_again = 0; // the longest
    for (std::size_t index = 0; index < flow.queue.sent; ++index) {
        Outgoing& packet = flow.queue.packets[index];
        if (!packet.flying_on(rail)) continue;
        const int overtaken = path.overtaken(packet.turn);
        if (overtaken <= 0) {
            if (!packet.resent) break; // every packet after it was sent later still
            continue;
        }
        const Time expires = packet.sent + path.tolerance.time(path.round_trip.smoothed());
        if (std::cmp_less(overtaken, path.tolerance.turns()) && now_ < expires) {
            lane.loss_at = std::min(lane.loss_at, expires);
            continue;
        }
        mark_lost(flow, packet);
        // Only a backlog is throttled: a lone message gains nothing by waiting.
        if (path.window.size() == CongestionWindow::least && flow.queue.unsent() != 0)
            lane.throttle.note_loss(path.round_trip.smoothed());
        path.window.shrink();
        path.tolerance.note_loss();
        if (packet.resent) lost_again = std::max(lost_again, sizeof(Header) + packet.records_size());
        if (packet.losses != UINT8_MAX) ++packet.losses;
    }
    schedule(flow, lane.loss_at);

    if (path.mtu.note_repeated_loss(lost_again)) {
        ++stats_.mtu_reductions;
        log_(LogLevel::info, "long datagrams to peer {} vanish; searching for the path's MTU",
             static_cast<std::uint32_t>(peer.id));
        for (Outgoing& packet : flow.queue.packets) packet.losses = 0;
        size_packets(peer);
        probe_mtu(peer, rail, 0);
    }
}

void Engine::mark_lost(Flow& flow, Outgoing& packet) {
    packet.state = Outgoing::State::lost;
    --flow.lanes[packet.rail].in_flight;
    ++flow.queue.lost;
}

} // namespace tern::reliable
