// Who makes progress, and how the lock passes between the program's threads and the helper.
#include "endpoint/endpoint.hpp"

#include "base/error.hpp"

namespace tern {
namespace {

constexpr Duration tick = 250ms;

// A sleep cannot rely on being woken in two cases: a local sender may have just missed the request for
// a doorbell, and nobody announces room in an inbox. So naps start short, and stay short behind a backlog.
constexpr Duration first_nap = 500us;
constexpr Duration backlog_nap = 8ms;

// How long a sleeping leader may stay ignorant of the timers that another thread's calls have started.
constexpr Duration stale_sleep = 8ms;

} // namespace

void Endpoint::enter_slowly() {
    lock_.lock();
    owes_helper_a_wake_ |= helper_.go_off_duty();
}

// Nobody is favoured while another thread depends on hearing of this one's progress.
void Endpoint::leave_slowly() noexcept {
    const bool armed = event_loop_ && event_loop_->armed;
    if (armed) helper_.go_on_duty();
    const bool wakes_helper = std::exchange(owes_helper_a_wake_, false) || armed;
    if (waiters_.empty() && !armed) {
        lock_.unlock_and_court();
    } else {
        tell_others();
        if (leader_asleep_until_ && *leader_asleep_until_ - Clock::now() > stale_sleep) {
            nap_ = stale_sleep / 2;
            leader_asleep_until_.reset();
            leader_signal_.raise();
        }
        lock_.unlock();
    }
    if (wakes_helper) helper_.wake();
}

// After progress that may concern others.
void Endpoint::tell_others() {
    wake_followers();
    if (leader_asleep_until_ && leader_->ready()) {
        leader_asleep_until_.reset();
        leader_signal_.raise();
    }
    if (event_loop_ && event_loop_->armed &&
        (protocol_.requests().oldest_completed() != nullptr ||
         protocol_.arrivals() != event_loop_->arrivals_seen)) {
        event_loop_->armed = false;
        event_loop_->signal.raise();
    }
}

int Endpoint::arm() {
    if (!event_loop_) event_loop_ = std::make_unique<EventLoop>();
    // From here on, every call must leave by the slow path.
    step_aside();
    event_loop_->signal.clear();
    // The program may not have seen what arrived since it last armed, even if it was told.
    event_loop_->armed =
        std::exchange(event_loop_->arrivals_seen, protocol_.arrivals()) == protocol_.arrivals();
    if (!event_loop_->armed) event_loop_->signal.raise();
    return event_loop_->signal.descriptor();
}

bool Endpoint::poll_networks(bool unused_too) {
    const bool progressed = protocol_.transports().poll_networks(unused_too);
    if (!progressed) return false;
    helper_.note_traffic();
    // An ack or an accept has probably made way for more.
    if (!protocol_.outbox().empty()) protocol_.poll_local();
    return true;
}

// A network's poll is a system call, during which a local peer's message would wait.
bool Endpoint::poll_networks_in_turn() {
    if (protocol_.transports().has_local_peers() && turn_++ % local_turns_per_network != 0) {
        protocol_.transports().flush();
        return false;
    }
    return poll_networks(false);
}

bool Endpoint::poll_everything() {
    const bool progressed = protocol_.poll_local();
    return poll_networks(true) || progressed;
}

void Endpoint::mind_time(Time now) {
    poll_networks(true);
    if (now < next_tick_) return;
    next_tick_ = now + tick;
    diagnosis_.look(now, waiters_);
    protocol_.tick();
}

// Returns false if there turns out to be work.
bool Endpoint::prepare_to_sleep(Time now, Watch& watch) {
    const Time due = protocol_.transports().arm(now, watch.descriptors);
    if (poll_everything()) {
        nap_ = {};
        return false;
    }
    nap_ = std::clamp(2 * nap_, first_nap, protocol_.outbox().empty() ? tick : backlog_nap);
    watch.until = std::min({due, now + nap_, next_tick_});
    return true;
}

void Endpoint::stand_in(Watch& watch) {
    const std::lock_guard lock(lock_);
    helper_.go_on_duty();
    watch.until = never;
    if (leader_ != nullptr) return;

    ++context_.stats.helper_turns;
    const Time now = Clock::now();
    mind_time(now);
    while (poll_everything() && !lock_.wanted()) {
        nap_ = {};
        tell_others();
    }
    if (!prepare_to_sleep(now, watch)) watch.until = now;
    tell_others();
}

} // namespace tern
