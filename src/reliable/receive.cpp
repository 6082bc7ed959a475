// Checks what arrives, and delivers its records in order. Nothing in a datagram is trusted.
#include "base/error.hpp"
#include "reliable/engine.hpp"

namespace tern::reliable {
namespace {

// Whether its numbers lie within what has been sent, and what may be.
bool in_range(const Peer& peer, const Packet& packet) {
    const Header& header = packet.header;
    const auto sent = static_cast<std::int32_t>(peer.flow ? peer.flow->queue.sent : 0);
    const bool numbered = header.kind == Kind::data || header.kind == Kind::fragment;
    return distance(peer.oldest, header.ack) <= sent &&
           (!numbered || distance(peer.expected, header.sequence) < std::int32_t{greatest_window});
}

RailList rails_in(const Packet& packet) {
    Bytes body = packet.body;
    return *take<RailList>(body);
}

} // namespace

[[gnu::flatten]] void Engine::receive(std::size_t rail, Bytes datagram) {
    ++stats_.packets_received;
    Packet packet{take<Header>(datagram).value_or(Header{})};
    const Header& header = packet.header;
    if (header.key != own_.key || header.version != wire_version) [[unlikely]] {
        ++stats_.packets_foreign;
        return;
    }
    if (!packet.parse(datagram, receive_pool_.buffer_size() - sizeof(Header))) [[unlikely]] {
        ++stats_.packets_malformed;
        return;
    }
    Peer* const sender = header.sender_id() == last_name_ ? last_sender_ : identify(packet);
    if (sender == nullptr) [[unlikely]] {
        ++stats_.packets_foreign;
        return;
    }
    Peer& peer = *sender;
    if (peer.gone()) [[unlikely]] {
        ++stats_.packets_stale;
        return receive_farewell(peer, rail, header.kind);
    }
    if (!in_range(peer, packet)) [[unlikely]] {
        ++stats_.packets_malformed;
        return;
    }

    if (header.kind == Kind::probe || header.kind == Kind::answer) [[unlikely]]
        learn_rails(peer, rails_in(packet));
    if (!peer.path(rail).routed()) [[unlikely]] {
        ++stats_.packets_foreign;
        return;
    }
    peer.last_heard = now_;
    if (!peer.knows_us) [[unlikely]] {
        peer.knows_us = true;
        size_packets(peer);
    }

    // The ack comes first: a record may tell the sink to free bytes that a packet had borrowed.
    activate(peer);
    acknowledge(peer, rail, header, header.kind == Kind::ack ? packet.body : Bytes());
    switch (header.kind) {
    case Kind::data:
    case Kind::fragment: return receive_data(peer, rail, packet);
    case Kind::ack: return;
    case Kind::probe: return receive_probe(peer, rail, packet);
    case Kind::answer: return receive_answer(peer, rail, rails_in(packet));
    case Kind::note:
        return send_note(peer, rail, rails_[rail].link->hear(peer.path(rail).route, packet.body));
    case Kind::close:
    case Kind::closed:
    case Kind::dismissal: return receive_farewell(peer, rail, header.kind);
    }
}

[[gnu::noinline]] Peer* Engine::identify(const Packet& packet) {
    const EndpointId name = packet.header.sender_id();
    if (const auto known = by_name_.find(name); known != by_name_.end()) {
        last_name_ = name;
        return last_sender_ = known->second;
    }
    if (packet.introduction.empty()) return nullptr;

    Address address;
    std::memcpy(&address, packet.introduction.data(), sizeof address);
    if (address.id() != name) return nullptr;
    try {
        return &peer(sink_.introduce(address));
    } catch (const Error& error) {
        log_(LogLevel::debug, "a sender was turned away: {}", error.what());
        return nullptr;
    }
}

// The ack is owed, and `expected` moved on, before the sink is called: a reply then carries the ack.
void Engine::receive_data(Peer& peer, std::size_t rail, const Packet& packet) {
    Flow& flow = *peer.flow;
    const Header& header = packet.header;
    peer.path(rail).echo = header.turn;
    if (header.has(flag::wants_ack)) note_pressing(peer);
    const bool urgent =
        ++flow.lanes[rail].unacknowledged >= settings_.ack_count || header.has(flag::wants_ack);
    owe_ack(flow, rail, urgent ? 0ns : settings_.ack_delay);

    if (header.sequence != peer.expected || header.kind != Kind::data || !flow.early.empty()) [[unlikely]]
        return receive_out_of_order(peer, rail, packet);
    ++peer.expected;
    sink_.receive_packed(peer.id, packet.body);
}

[[gnu::noinline]] void Engine::receive_out_of_order(Peer& peer, std::size_t rail, const Packet& packet) {
    using Outcome = ReorderBuffer::Outcome;
    Flow& flow = *peer.flow;
    const std::int32_t place = distance(peer.expected, packet.header.sequence);
    const bool whole = packet.header.kind == Kind::data;

    if (place == 0 && whole) {
        flow.early.advance();
        ++peer.expected;
        sink_.receive_packed(peer.id, packet.body);
    } else {
        // A new gap is reported soon, but after the packets that follow it have shown that it is a loss.
        if (std::cmp_greater(place, flow.early.extent())) owe_ack(flow, rail, settings_.ack_delay / 8);
        const FragmentHeader where =
            whole ? FragmentHeader{0, static_cast<std::uint16_t>(packet.body.size())} : packet.fragment;
        switch (place < 0 ? Outcome::duplicate : flow.early.store(place, where, packet.body)) {
        case Outcome::stored: stats_.packets_out_of_order += place != 0 ? 1 : 0; break;
        case Outcome::no_room: ++stats_.packets_out_of_order; break;
        case Outcome::inconsistent: ++stats_.packets_malformed; break;
        case Outcome::duplicate:
            ++stats_.packets_duplicate;
            owe_ack(flow, rail, 0ns);
            break;
        }
    }
    while (flow.early.next_is_whole()) {
        ++peer.expected;
        sink_.receive_packed(peer.id, flow.early.advance());
    }
}

void Engine::owe_ack(Flow& flow, std::size_t rail, Duration delay) {
    Lane& lane = flow.lanes[rail];
    if (lane.ack_at <= now_ + delay) return;
    lane.ack_at = now_ + delay;
    if (!flow.owing_hook.is_linked()) owing_.push_back(flow);
    if (delay == 0ns)
        make_ready(flow);
    else
        schedule(flow, lane.ack_at);
}

void Engine::note_pressing(Peer& peer) {
    if (std::exchange(peer.pressing_epoch, epoch_) == epoch_) return;
    ++pressing_now_;
    share_capacity();
}

void Engine::share_capacity() {
    const std::size_t senders = std::max({pressing_now_, pressing_before_, std::size_t{1}});
    senders_ = static_cast<std::uint8_t>(std::min<std::size_t>(senders, UINT8_MAX));
    for (Rail& rail : rails_)
        rail.share = static_cast<std::uint16_t>(
            std::clamp<std::size_t>(rail.traits.capacity / senders, 1, greatest_window));
}

} // namespace tern::reliable
