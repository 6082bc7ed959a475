// What happens when time passes. Only flows are timed, so idle peers cost nothing.
#include "reliable/engine.hpp"

namespace tern::reliable {
namespace {

constexpr std::uint8_t most_doublings = 20;
// A timer that fires later than this shows that this process was stopped, which is not the peer's silence.
constexpr Duration most_lateness = 5ms;
// A peer's helper thread answers far sooner, even while its program computes.
constexpr Duration doubtful_silence = 1s;

} // namespace

void Engine::move_timer(Flow& flow, Time time) {
    flow.timer_hook.unlink();
    flow.timer = time;
    if (time != never) timers_.insert(flow);
}

// A flow that only holds early packets needs no timer: the sender will bring the missing one.
void Engine::reschedule(Flow& flow) {
    const Time time = deadline(flow);
    if (time == never && flow.queue.packets.empty() && flow.early.empty())
        retire(flow);
    else
        set_timer(flow, time);
}

void Engine::run_timers() {
    timers_put_off_ = 0;
    // Sending reads the clock; what falls due meanwhile waits until the links have been read again.
    const Time limit = now_;
    while (next_timer() <= limit) {
        Flow& flow = *timers_.begin();
        Peer& peer = *flow.peer;
        if (flow.retry_at <= limit) flow.retry_at = never;
        for (std::size_t rail = 0; rail < rails_.size(); ++rail) {
            if (flow.lanes[rail].loss_at <= limit)
                detect_losses(peer, rail);
            else if (flow.lanes[rail].timeout_at <= limit)
                time_out(peer, rail);
        }
        transmit(peer);
        send_acks(peer, limit);
        reschedule(flow);
    }
}

void Engine::start_timeout(Peer& peer, std::size_t rail) {
    Lane& lane = peer.flow->lanes[rail];
    lane.timeout_at = lane.in_flight != 0 || lane.asking ? now_ + timeout(peer, rail) : never;
    schedule(*peer.flow, lane.timeout_at);
}

// Silence is not taken for congestion, since the peer may be computing: one packet is resent, then only
// probes are sent, and the window stays as it is until a reply shows what was really lost.
void Engine::time_out(Peer& peer, std::size_t rail) {
    Flow& flow = *peer.flow;
    Lane& lane = flow.lanes[rail];
    Path& path = peer.path(rail);
    ++stats_.resend_timeouts;
    lane.silence += timeout(peer, rail) + std::min<Duration>(now_ - lane.timeout_at, most_lateness);
    if (lane.silence >= patience(peer)) return give_up(peer, rail);
    if (is_refused(peer, rail)) return give_up(peer, rail, Verdict::refused);
    if (lane.silence >= std::min(doubtful_silence, settings_.peer_timeout / 2))
        rails_[rail].link->doubt(path.route);

    const bool again = path.timeouts != 0;
    if (path.timeouts < most_doublings) ++path.timeouts;
    if (peer.further && !usable(peer, rail)) {
        fail_over(peer);
        if (lane.timeout_at == never) return;
        check_rails(peer);
    }

    auto& packets = flow.queue.packets;
    const auto oldest = std::find_if(packets.begin(), packets.end(),
                                     [&](const Outgoing& packet) { return packet.flying_on(rail); });
    const bool resends = !again && oldest != packets.end();
    // A short probe may pass where the packet cannot.
    const bool probes = !resends || oldest->losses != 0 || lane.asking;
    if (resends) {
        lane.timed_sent = oldest->sent;
        lane.timed_turn = oldest->turn;
        mark_lost(flow, *oldest);
        send_batch(peer, rail, 1);
    }
    if (probes) send_question(peer, rail);
    if (probes && !again && (!resends || oldest->losses != 0)) {
        lane.timed_sent = read_clock();
        lane.timed_turn = path.turn;
    }
    start_timeout(peer, rail);
}

} // namespace tern::reliable
