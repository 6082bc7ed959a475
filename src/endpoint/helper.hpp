// The thread that stands in for the program while it makes no progress itself.
//
// Off duty, it only looks in every few milliseconds, and takes no lock. On duty, it sleeps until a packet,
// a doorbell or a timer needs it. The program's next call takes it off duty.
#pragma once

#include "endpoint/signal.hpp"
#include "shm/hub.hpp"

#include <functional>
#include <thread>

namespace tern {

// What to sleep on, and for how long at most.
struct Watch {
    std::vector<int> descriptors;
    Time until = never;
};

class Helper {
public:
    static constexpr const char* thread_name = "tern-helper";

    // `stand_in` takes the endpoint's lock, calls go_on_duty() under it, and makes progress.
    Helper(shm::Hub* hub, std::function<void(Watch&)> stand_in) : hub_(hub), stand_in_(std::move(stand_in)) {}
    ~Helper() { stop(); }

    void start();
    void stop();

    // The program is making progress. Returns true about once per look.
    bool note_progress() {
        if (progressed_.load(std::memory_order_relaxed)) [[likely]]
            return false;
        progressed_.store(true, std::memory_order_relaxed);
        return true;
    }
    // Under the endpoint's lock: a poll has brought something from a network. A program that keeps this up
    // puts the next look off, which costs it far less than losing its core to one.
    void note_traffic() {
        if (++busy_polls_ % 32 == 0) [[unlikely]]
            put_off_look();
    }
    // While a thread is awake in a wait, it is only short of a core, and needs no help.
    void set_waiting(bool waiting) { waiting_.store(waiting, std::memory_order_relaxed); }

    // A network is holding a record, which must leave within a millisecond.
    void note_held() {
        held_.store(true, std::memory_order_relaxed);
        if (!brisk_.load(std::memory_order_relaxed)) [[unlikely]] {
            brisk_ = true;
            wake();
        }
    }

    // Under the endpoint's lock. After either, wake() makes it act.
    void go_on_duty() { on_duty_ = true; }
    bool go_off_duty() { return on_duty_.load(std::memory_order_relaxed) && on_duty_.exchange(false); }
    void wake() const { signal_.raise(); }

private:
    void run();
    void put_off_look();
    bool program_is_away();
    void sleep(Watch& watch);

    std::atomic<bool> progressed_ = false;
    std::atomic<bool> waiting_ = false;
    std::atomic<bool> held_ = false;
    std::atomic<bool> was_put_off_ = false;
    std::atomic<bool> brisk_ = false;
    std::atomic<bool> on_duty_ = false;
    std::atomic<bool> stopping_ = false;
    unsigned looks_since_held_ = 0;
    unsigned busy_polls_ = 0;
    Time put_off_at_;
    shm::Hub* hub_;
    std::function<void(Watch&)> stand_in_;
    Signal signal_;
    Alarm next_look_;
    std::thread thread_;
};

} // namespace tern
