// The protocol, made safe for threads and given ways to wait.
#pragma once

#include "boot/job.hpp"
#include "endpoint/biased_lock.hpp"
#include "endpoint/diagnosis/diagnosis.hpp"
#include "endpoint/helper.hpp"
#include "endpoint/patience.hpp"
#include "endpoint/waiter.hpp"
#include "protocol/protocol.hpp"

// The C API's handle points at an endpoint.
struct tern_endpoint {};

namespace tern {

// Nanoseconds, as the C API takes them: negative is for ever.
using Timeout = std::int64_t;

class Endpoint : public tern_endpoint {
public:
    enum class Start : std::uint8_t { alone, in_job };

    Endpoint(Settings settings, Start start);
    ~Endpoint();

    // Holds the endpoint's lock. Everything below needs it.
    class Entry {
    public:
        explicit Entry(Endpoint& endpoint) : endpoint_(endpoint) {
            if (!endpoint.lock_.try_lock_as_favourite()) [[unlikely]]
                endpoint.enter_slowly();
        }
        Entry(const Entry&) = delete;
        ~Entry() {
            if (endpoint_.lock_.held_as_favourite()) [[likely]]
                endpoint_.lock_.unlock_as_favourite();
            else
                endpoint_.leave_slowly();
        }

    private:
        Endpoint& endpoint_;
    };

    // Runs `action(Protocol&)`, which makes no call, if this thread has the lock for nothing. Gives its
    // result, or false.
    template <typename Action>
    bool try_briefly(Action action) {
        return lock_.try_as_favourite([&] { return action(protocol_); });
    }

    Context& context() { return context_; }
    Protocol& protocol() { return protocol_; }
    // Null if the endpoint was opened alone. It needs no lock.
    boot::Job* job() { return job_.get(); }

    // ---- Progress (progress.cpp) ----

    // Polls every transport once, and says whether anything happened.
    bool poll() {
        note_progress();
        const bool progressed = protocol_.poll_local();
        return protocol_.transports().networked() ? poll_networks(false) || progressed : progressed;
    }

    // After an isend that a network may have held back.
    void note_isend() {
        if (protocol_.transports().networked() && protocol_.transports().take_held()) helper_.note_held();
    }

    // The descriptor for an event loop.
    int arm();

    // ---- Waiting (waiting.cpp) ----

    // Makes progress until `ready()`, and returns false if the timeout passes first. Other threads get the
    // lock meanwhile, and may call `ready` too. Running out of memory here ends the process: returning would
    // leave a transfer holding the caller's buffer.
    template <typename Ready>
    bool wait(Ready ready, Timeout timeout, const Purpose& purpose) noexcept {
        if (ready()) {
            protocol_.transports().flush();
            return true;
        }
        if (timeout == 0) return test(ready);
        // On a core shared with threads a short spin can pay. With ranks it only delays the one that is
        // awaited.
        const bool crowded = patience_.crowded();
        if (!crowded || (!waiters_.empty() && patience_.tries_short_spin())) {
            const bool succeeded = spin(ready, crowded ? turns_of_spin() / 8 : turns_of_spin());
            if (crowded) patience_.note_short_spin(succeeded);
            if (succeeded) return true;
        }
        if (crowded && timeout < 0 && waiters_.empty() && lock_.held_as_favourite() &&
            !diagnosis_.times_waits() && patience_.trusts_yields() && take_turns(ready))
            return true;
        return wait_slowly(Condition(ready), timeout, purpose);
    }

    // ---- Ending (closing.cpp) ----

    // Returns once every rank has called it.
    void finalize();
    void close();

private:
    // A program may test seldom, so a test goes on for a while if pieces are moving.
    template <typename Ready>
    bool test(Ready& ready) {
        presence_->note_test();
        for (unsigned polls = 1;; ++polls) {
            const std::uint64_t activity = protocol_.activity();
            const bool progressed = poll();
            if (ready()) return true;
            if (!progressed && polls == 1) patience_.note_fruitless_test();
            if (activity == protocol_.activity() || polls == polls_per_test || lock_.wanted()) return false;
        }
    }

    // A few microseconds of polling, with nothing else in the loop.
    template <typename Ready>
    bool spin(Ready& ready, int turns) {
        note_progress();
        const bool networked = protocol_.transports().networked();
        shm::Hub* const hub = protocol_.transports().hub();
        const Attendance attendance(*this);
        if (hub != nullptr) hub->clear_the_way();
        for (; turns != 0; --turns) {
            bool progressed = protocol_.poll_local();
            if (networked) progressed |= poll_networks_in_turn();
            if (progressed && ready()) return true;
            if (lock_.wanted() || (hub != nullptr && hub->is_calling())) [[unlikely]]
                break;
            if (hub != nullptr) progressed ? hub->outlook().fall_behind() : hub->outlook().anticipate();
            if (!progressed) relax();
        }
        return false;
    }

    // Among ranks that share a core, most waits end after a yield or two. Each switch empties the processor's
    // table of pages, so these touch as little as they can, and not even the clock.
    template <typename Ready>
    bool take_turns(Ready& ready) {
        const Attendance attendance(*this);
        for (unsigned yields = untimed_yields; !lock_.wanted();) {
            const bool progressed = poll();
            if (ready()) return true;
            if (progressed) continue;
            if (yields-- == 0) break;
            std::this_thread::yield();
        }
        return false;
    }

    int turns_of_spin() { return protocol_.transports().networked() ? network_turns_ : local_turns_; }

    // Tells local receivers that this rank would answer them at once.
    class Attendance {
    public:
        explicit Attendance(Endpoint& endpoint) : endpoint_(endpoint) {
            endpoint.presence_->set_waiting(true);
        }
        Attendance(const Attendance&) = delete;
        ~Attendance() { endpoint_.presence_->set_waiting(!endpoint_.waiters_.empty()); }

    private:
        Endpoint& endpoint_;
    };

    static constexpr unsigned local_turns_per_network = 16;
    static constexpr unsigned untimed_yields = 4;
    static constexpr unsigned polls_per_test = 32;

    // progress.cpp
    void note_progress() {
        if (helper_.note_progress()) [[unlikely]]
            mind_time(Clock::now());
    }
    [[gnu::noinline]] void enter_slowly();
    [[gnu::noinline]] void leave_slowly() noexcept;
    void tell_others();
    bool poll_networks(bool unused_too);
    bool poll_networks_in_turn();
    bool poll_everything();
    void mind_time(Time now);
    bool prepare_to_sleep(Time now, Watch& watch);
    void stand_in(Watch& watch);

    // waiting.cpp
    bool wait_slowly(Condition ready, Timeout timeout, const Purpose& purpose);
    bool lead(Waiter& self);
    void sleep(const Waiter& self, Time now);
    void yield(Time now);
    void follow(Waiter& self);
    void wake_followers();
    void step_aside();

    // closing.cpp
    void barrier_in_band();
    bool fence(const std::function<bool()>& is_abandoned);

    BiasedLock lock_;
    Context context_;
    Signal leader_signal_; // outlives the job, whose thread may raise it
    std::unique_ptr<boot::Job> job_;
    Protocol protocol_;
    diagnosis::Diagnosis diagnosis_;
    Patience patience_;
    // How long spin() lasts. Only a wait that outlasts it can be timed.
    int local_turns_ = diagnosis_.times_waits() ? 0 : 256;
    int network_turns_ = diagnosis_.times_waits() ? 0 : 32;
    unsigned turn_ = 0;
    shm::Presence unshared_presence_;
    shm::Presence* presence_ = &unshared_presence_;

    // One waiter polls, and wakes the others when they are ready or it leaves.
    WaiterList waiters_;
    Waiter* leader_ = nullptr;
    std::optional<Time> leader_asleep_until_;

    // How long the next sleep may last. It doubles while nothing happens.
    Duration nap_{};
    Time next_tick_{};
    bool owes_helper_a_wake_ = false;

    struct EventLoop {
        Signal signal;
        bool armed = false;
        std::uint64_t arrivals_seen = 0;
    };
    std::unique_ptr<EventLoop> event_loop_;

    // Last, so that its thread ends before anything that it uses.
    Helper helper_;
};

} // namespace tern
