// How a peer ends: by its silence, or because either side closes.
#include "base/units.hpp"
#include "reliable/engine.hpp"

namespace tern::reliable {
namespace {

// A peer that a request depends on is probed after this share of the timeout.
constexpr int quiet_share = 8;
// How long a closing endpoint waits on a silent peer: with data to deliver, and with only its farewell.
constexpr Duration data_linger = 1s;
constexpr Duration farewell_linger = 100ms;
// Refusals count once a peer has been silent this long, so that a firewall may be reloaded meanwhile.
constexpr Duration refusal_grace = 1s;

} // namespace

void Engine::watch(Peer& peer) {
    if (peer.gone()) return;
    const Duration quiet = settings_.peer_timeout / quiet_share;
    if (read_clock() - peer.last_heard < quiet) return;
    const auto waiting = [](const Lane& lane) { return lane.timeout_at != never; };
    if (peer.flow && std::any_of(peer.flow->lanes.begin(), peer.flow->lanes.end(), waiting)) return;

    const std::size_t rail = first_usable(peer).value_or(0);
    ask(peer, rail);
    peer.flow->lanes[rail].silence = quiet;
}

// Asks until the peer replies, or is given up.
void Engine::ask(Peer& peer, std::size_t rail) {
    Lane& lane = activate(peer).lanes[rail];
    lane.asking = true;
    send_question(peer, rail);
    if (lane.timeout_at == never) start_timeout(peer, rail);
}

void Engine::send_question(Peer& peer, std::size_t rail) {
    if (peer.state == Peer::State::closing && peer.flow->queue.packets.empty())
        send_control(peer, rail, Kind::close);
    else
        send_probe(peer, rail);
}

Duration Engine::patience_at_close(const Peer& peer) const {
    return std::min(settings_.peer_timeout, peer.flow->queue.packets.empty() ? farewell_linger : data_linger);
}

// A peer that closes before it has heard of this endpoint sends it no farewell, so only its host can tell.
bool Engine::is_refused(Peer& peer, std::size_t rail) {
    const Duration silence = peer.flow->lanes[rail].silence;
    return !peer.knows_us && silence >= refusal_grace / 4 &&
           rails_[rail].link->refused(peer.path(rail).route) && silence >= refusal_grace;
}

void Engine::give_up(Peer& peer, std::size_t rail, Verdict verdict) {
    if (peer.state == Peer::State::closing && peer.flow->queue.packets.empty())
        return end(peer, Peer::State::closed, {});

    const Link& link = *rails_[0].link;
    std::string way = fmt::format("from {} to {}", link.describe(link.contact()),
                                  link.describe(link.contact_in(sink_.address_of(peer.id))));
    if (peer.further && peer.path(1).routed()) way += ", and on the other rails";
    if (const std::string trouble = rails_[rail].link->trouble(peer.path(rail).route); !trouble.empty())
        way += ": " + trouble;

    const Duration waited = patience(peer);
    const std::string time = print_duration(waited);
    std::string reason;
    if (verdict == Verdict::refused)
        reason = fmt::format("never answered, and its host says that nothing listens ({}); it has closed its "
                             "endpoint or died, or a firewall rejects the port",
                             way);
    else if (!peer.knows_us)
        reason = fmt::format("never answered in {} ({}); if it is running, {}", time, way, link.advice());
    else if (now_ - peer.last_heard < waited / 2)
        reason = fmt::format("is alive, but has acknowledged nothing for {} ({})", time, way);
    else
        reason = fmt::format("has not answered for {} ({})", time, way);
    end(peer, Peer::State::dismissed, std::move(reason));
}

void Engine::start_closing() {
    if (std::exchange(closing_, true)) return;
    flush();
    read_clock();
    for (Peer& peer : peers_) begin_close(peer);
}

// The farewell follows the last acknowledgement, so it overtakes nothing.
void Engine::begin_close(Peer& peer) {
    if (peer.state != Peer::State::open) return;
    peer.state = Peer::State::closing;
    ++closing_peers_;
    Flow& flow = activate(peer);
    if (flow.queue.packets.empty()) ask(peer, first_usable(peer).value_or(0));
    for (std::size_t rail = 0; rail < rails_.size(); ++rail) start_timeout(peer, rail);
}

// Also takes any packet from a peer that is gone, which is told so.
void Engine::receive_farewell(Peer& peer, std::size_t rail, Kind kind) {
    switch (kind) {
    case Kind::close:
        if (peer.path(rail).routed()) send_control(peer, rail, Kind::closed);
        return end(peer, Peer::State::closed, peer_closed);
    case Kind::closed:
        if (peer.state == Peer::State::closing) end(peer, Peer::State::closed, {});
        return;
    case Kind::dismissal:
        return end(peer, Peer::State::closed,
                   "gave this endpoint up, having heard nothing from it for its TERN_PEER_TIMEOUT");
    case Kind::ack:
    case Kind::answer:
    case Kind::note: return;
    case Kind::data:
    case Kind::fragment:
    case Kind::probe:
        if (peer.path(rail).routed())
            send_control(peer, rail, peer.state == Peer::State::dismissed ? Kind::dismissal : Kind::close);
        return;
    }
}

// With a reason, the sink hears of it at the end of a poll, where it is never in the middle of a send.
void Engine::end(Peer& peer, Peer::State state, std::string reason) {
    if (peer.gone()) return;
    if (peer.state == Peer::State::closing) --closing_peers_;
    peer.state = state;
    if (!reason.empty()) losses_.push_back({peer.id, std::move(reason)});
    if (!peer.flow) return;

    Flow& flow = *peer.flow;
    seal(peer);
    for (const Outgoing& packet : flow.queue.packets)
        if (packet.buffer != nullptr) send_pool_.give(packet.buffer);
    outstanding_ -= flow.queue.packets.size();
    flow.queue.clear();
    flow.early.clear();
    flow.lanes = {};
    flow.retry_at = never;
    schedule(flow, now_);
}

bool Engine::report_losses() {
    for (const Loss& loss : std::exchange(losses_, {})) sink_.lose(loss.peer, loss.reason);
    return true;
}

} // namespace tern::reliable
