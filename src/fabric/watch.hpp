// What a completion queue and a counter have in common: they collect from endpoints, and can be slept on.
#pragma once

#include "fabric/domain.hpp"

#include <cstdint>
#include <vector>

namespace tern::fabric {

class Endpoint;

// Except where a member says otherwise, the caller holds the domain's lock.
class Watch {
public:
    Watch(Domain& domain, fi_wait_obj wait_object);
    ~Watch();

    void attach(Endpoint& endpoint);
    void detach(Endpoint& endpoint) { std::erase(endpoints_, &endpoint); }

    // Has each endpoint report the operations that it has completed.
    void collect();

    // The owner's state has changed. Sleepers must be told, as it may have been another thread that took the
    // completion from Tern, on behalf of another queue.
    void changed() {
        if (armed_) [[unlikely]]
            wake();
    }

    // Collects until `done` holds, a timeout in milliseconds passes, or it is interrupted. Takes the lock.
    void wait(int timeout, const std::function<bool()>& done);

    // Ends the waits in progress, or else the next. Needs no lock.
    void interrupt();

    // The program's own wait object, for fi_control and fi_trywait.
    int control(int command, void* argument);
    void arm_wait_object();

private:
    class Sleeper;

    void arm(Sleeper& sleeper);
    void wake();
    void ring_sleepers();

    std::vector<Endpoint*> endpoints_;
    bool armed_ = false;
    Domain& domain_;

    std::atomic<std::uint64_t> interruptions_{0};
    std::uint64_t interruptions_seen_ = 0;

    std::mutex sleepers_mutex_; // because a thread interrupts another even where the domain has no lock
    std::vector<Sleeper*> sleepers_;
    std::unique_ptr<Sleeper> wait_object_;
};

} // namespace tern::fabric
