// Finds the ways to a peer, how much each carries, and which of them work.
#include "base/error.hpp"
#include "reliable/engine.hpp"

namespace tern::reliable {
namespace {

constexpr Duration rail_check_interval = 20ms;
// Fewer packets than this keep to one rail, where they arrive in order.
constexpr std::size_t least_striped = 8;

} // namespace

void Engine::open_path(Peer& peer, std::size_t rail, const Contact& contact) {
    const Route route = rails_[rail].link->route(contact);
    Path& path = peer.path(rail);
    // A further rail has to answer before it is used.
    if (rail != 0 && !path.routed()) path.timeouts = Path::suspect_timeouts;
    path.route = route.id;
    const std::size_t trusted = route.may_narrow ? Link::least_mtu : rails_[rail].traits.usual_mtu;
    path.mtu = PathMtu(trusted, std::min(route.mtu, send_pool_.buffer_size()));
    size_packets(peer);
}

// New packets are made to fit every rail in use, since a resend may take any.
void Engine::size_packets(Peer& peer) {
    std::size_t mtu = peer.path(first_usable(peer).value_or(0)).mtu.size();
    for (std::size_t rail = 0; rail < rails_.size(); ++rail)
        if (usable(peer, rail)) mtu = std::min(mtu, peer.path(rail).mtu.size());
    peer.max_payload_ = static_cast<std::uint16_t>(mtu - peer.overhead() - sizeof(RecordHeader));
}

bool Engine::usable(Peer& peer, std::size_t rail) const {
    const Path& path = peer.path(rail);
    return path.routed() && !path.suspect() && rails_[rail].up;
}

std::optional<std::size_t> Engine::first_usable(Peer& peer) const {
    for (std::size_t rail = 0; rail < rails_.size(); ++rail)
        if (usable(peer, rail)) return rail;
    return std::nullopt;
}

// The rail with the least in flight is the one that drains fastest. `refused` has a bit for each to pass
// over.
std::optional<std::size_t> Engine::choose_rail(Peer& peer, unsigned refused) const {
    const Flow& flow = *peer.flow;
    const bool any_usable = first_usable(peer).has_value();
    std::optional<std::size_t> best;
    for (std::size_t rail = 0; rail < rails_.size(); ++rail) {
        const std::size_t in_flight = flow.lanes[rail].in_flight;
        const bool wanted = any_usable ? usable(peer, rail) : rail == 0;
        if (!wanted || (refused >> rail & 1U) != 0 || in_flight >= window(peer, rail)) continue;
        if (flow.queue.packets.size() < least_striped) return rail;
        if (!best || in_flight < flow.lanes[*best].in_flight) best = rail;
    }
    return best;
}

void Engine::send_probe(Peer& peer, std::size_t rail, std::size_t padded_size) {
    std::vector<std::byte> body(std::max(padded_size, peer.overhead() + sizeof own_rails_) - peer.overhead());
    std::memcpy(body.data(), &own_rails_, sizeof own_rails_);
    ++peer.path(rail).turn;
    send_control(peer, rail, Kind::probe, body);
}

// Tries every likely size at once: the longest that is answered wins.
void Engine::probe_mtu(Peer& peer, std::size_t rail, std::size_t packets) {
    PathMtu& mtu = peer.path(rail).mtu;
    if (!usable(peer, rail) || !mtu.due(packets)) return;
    send_probe(peer, rail, mtu.ceiling());
    for (const std::size_t size : PathMtu::common)
        if (size > mtu.size() && size < mtu.ceiling()) send_probe(peer, rail, size);
}

// Rails that are unknown or out of use are probed only while there is traffic that they could carry.
void Engine::check_rails(Peer& peer) {
    if (now_ < peer.further->check_at) return;
    peer.further->check_at = now_ + rail_check_interval;
    if (peer.rails_edition == 0) {
        ask(peer, 0);
        if (!usable(peer, 0)) look_up_rails(peer);
        return;
    }
    for (std::size_t rail = 0; rail < rails_.size(); ++rail)
        if (peer.path(rail).routed() && peer.path(rail).suspect()) send_probe(peer, rail);
}

void Engine::look_up_rails(Peer& peer) {
    if (!find_rails || std::exchange(peer.further->looked_up, true)) return;
    const std::vector<std::byte> published = find_rails(peer.id);
    Bytes rest = published;
    if (const auto list = take<RailList>(rest)) learn_rails(peer, *list);
}

void Engine::learn_rails(Peer& peer, const RailList& list) {
    if (list.edition <= peer.rails_edition) return;
    peer.rails_edition = list.edition;
    const std::size_t shared = std::min<std::size_t>(list.count, rails_.size());
    for (std::size_t rail = list.edition == RailList::first_edition ? 1 : 0; rail < shared; ++rail) {
        try {
            open_path(peer, rail, list.contacts[rail]);
        } catch (const Error& error) {
            log_(LogLevel::warn, "rail {} to peer {} is left unused: {}", rail,
                 static_cast<std::uint32_t>(peer.id), error.what());
        }
    }
    if (!peer.further) return;
    peer.further->check_at = now_;
    check_rails(peer);
}

void Engine::receive_probe(Peer& peer, std::size_t rail, const Packet& packet) {
    peer.path(rail).echo = packet.header.turn;
    const std::size_t size = sizeof(Header) + packet.introduction.size() + packet.body.size();
    RailList list = own_rails_;
    list.probe_size = static_cast<std::uint16_t>(size <= receive_pool_.buffer_size() ? size : 0);
    send_control(peer, rail, Kind::answer, bytes_of(list));
    if (!peer.flow->early.empty()) owe_ack(*peer.flow, rail, 0ns);
}

void Engine::receive_answer(Peer& peer, std::size_t rail, const RailList& list) {
    peer.path(rail).mtu.note_answer(list.probe_size);
    size_packets(peer);
    // A closing peer's question is another, once its data has arrived.
    if (peer.state == Peer::State::closing && peer.flow->queue.packets.empty()) return;
    Lane& lane = peer.flow->lanes[rail];
    lane.asking = false;
    if (lane.in_flight == 0) lane.timeout_at = never;
}

// Moves whatever waits on rails that do not work to one that does, if there is one.
void Engine::fail_over(Peer& peer) {
    const std::optional<std::size_t> refuge = first_usable(peer);
    if (!refuge) return;
    size_packets(peer);
    Flow& flow = *peer.flow;
    for (std::size_t rail = 0; rail < rails_.size(); ++rail) {
        Lane& lane = flow.lanes[rail];
        if (usable(peer, rail) || lane.timeout_at == never) continue;
        ++stats_.rail_failovers;
        log_(LogLevel::info, "peer {} is silent on rail {}; its traffic moves to rail {}",
             static_cast<std::uint32_t>(peer.id), rail, *refuge);
        for (Outgoing& packet : flow.queue.packets)
            if (packet.flying_on(rail)) mark_lost(flow, packet);
        lane.timeout_at = lane.loss_at = never;
        flow.lanes[*refuge].silence = std::max(flow.lanes[*refuge].silence, lane.silence);
        if (std::exchange(lane.asking, false)) ask(peer, *refuge);
        make_ready(flow);
    }
}

} // namespace tern::reliable
