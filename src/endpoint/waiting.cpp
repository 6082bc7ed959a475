// Waits that outlast their first spin.
#include "endpoint/endpoint.hpp"

namespace tern {
namespace {

Time deadline_after(Time now, Timeout timeout) {
    return timeout < 0 || Duration(timeout) >= never - now ? never : now + Duration(timeout);
}

} // namespace

bool Endpoint::wait_slowly(Condition ready, Timeout timeout, const Purpose& purpose) {
    struct Membership {
        Endpoint& endpoint;
        Waiter& self;

        ~Membership() {
            if (endpoint.diagnosis_.times_waits()) endpoint.diagnosis_.end_wait(self);
            endpoint.waiters_.erase(WaiterList::s_iterator_to(self));
            if (endpoint.leader_ == &self) {
                endpoint.leader_ = nullptr;
                endpoint.helper_.set_waiting(false);
            }
            if (endpoint.leader_ == nullptr && !endpoint.waiters_.empty()) endpoint.waiters_.front().wake();
        }
    };

    const Time start = Clock::now();
    Waiter self(ready, purpose, start, deadline_after(start, timeout));
    if (diagnosis_.times_waits()) diagnosis_.begin_wait(self);
    const Attendance attendance(*this);
    waiters_.push_back(self);
    const Membership membership{*this, self};
    while (!ready()) {
        if (leader_ == nullptr) return lead(self);
        if (Clock::now() >= self.deadline) return false;
        follow(self);
    }
    return true;
}

bool Endpoint::lead(Waiter& self) {
    leader_ = &self;
    helper_.set_waiting(true);
    nap_ = {};
    const auto anyone_ready = [&] {
        tell_others();
        return self.ready();
    };

    Time busy = self.start;
    for (std::uint64_t seen = protocol_.activity();;) {
        const std::uint64_t diagnosis_records = diagnosis_.records();
        const bool progressed = poll();
        if (anyone_ready()) return true;
        const Time now = Clock::now();
        if (now >= self.deadline) return false;
        if (now >= next_tick_) mind_time(now);
        if ((progressed && diagnosis_records == diagnosis_.records()) || seen != protocol_.activity()) {
            seen = protocol_.activity();
            busy = now;
            nap_ = {};
        }

        if (lock_.wanted()) {
            step_aside();
        } else if (!progressed) {
            switch (patience_.next(now, now - busy, context_.settings.spin)) {
            case Patience::Step::spin:
                if (auto ready = anyone_ready; spin(ready, turns_of_spin())) return true;
                break;
            case Patience::Step::yield: yield(now); break;
            case Patience::Step::sleep: sleep(self, now); break;
            }
        }
    }
}

// The core may go to another of the program's threads, which will want the lock.
void Endpoint::yield(Time now) {
    const bool is_shared = !lock_.held_as_favourite();
    if (is_shared) lock_.unlock();
    const Duration away = Patience::yield(now);
    if (is_shared) enter_slowly();
    patience_.note_yield(now, away);
}

void Endpoint::sleep(const Waiter& self, Time now) {
    Watch watch;
    if (prepare_to_sleep(now, watch) && !self.ready()) {
        tell_others();
        ++context_.stats.sleeps;
        const Time until = std::min(watch.until, self.deadline);
        leader_asleep_until_ = until;
        helper_.set_waiting(false);
        lock_.unlock();
        sleep_until(until, leader_signal_, watch.descriptors);
        enter_slowly();
        helper_.set_waiting(true);
        leader_asleep_until_.reset();
    }
    if (shm::Hub* hub = protocol_.transports().hub()) hub->disarm();
}

void Endpoint::follow(Waiter& self) {
    tell_others();
    // The leader's sleep knows nothing of what this thread has started.
    if (std::exchange(leader_asleep_until_, std::nullopt)) leader_signal_.raise();
    self.prepare();
    Patience patience = patience_;
    const Duration limit = context_.settings.spin;
    lock_.unlock();

    const Time start = Clock::now();
    for (Time now = start; !self.woken() && now < self.deadline; now = Clock::now()) {
        // The leader needs a core too, and may have only this one.
        if (patience.next(now, now - start, limit) == Patience::Step::sleep) {
            self.sleep();
            break;
        }
        patience.note_yield(now, Patience::yield(now));
    }
    enter_slowly();
}

void Endpoint::wake_followers() {
    for (Waiter& waiter : waiters_)
        if (&waiter != leader_ && !waiter.woken() && waiter.ready()) waiter.wake();
}

// Lets any thread that wants the lock have it first.
void Endpoint::step_aside() {
    lock_.unlock();
    if (lock_.wanted()) std::this_thread::yield();
    enter_slowly();
}

} // namespace tern
