#include "fabric/watch.hpp"

#include "base/descriptor.hpp"
#include "fabric/endpoint.hpp"

#include <sys/epoll.h>
#include <sys/eventfd.h>

#include <chrono>
#include <optional>

namespace tern::fabric {

using Clock = std::chrono::steady_clock;

// About what it costs to sleep and be woken.
constexpr std::chrono::microseconds spin_time{50};

// A descriptor that the endpoints and a bell make readable. Each waiting thread has its own, so that none
// can silence a bell that another has yet to hear.
class Watch::Sleeper {
public:
    explicit Sleeper(Watch& watch)
        : watch_(watch), events_(check_system(epoll_create1(EPOLL_CLOEXEC), "make a wait object")),
          bell_(check_system(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "make a wait object")) {
        listen_to(bell_.get());
        const std::lock_guard lock(watch_.sleepers_mutex_);
        watch_.sleepers_.push_back(this);
    }
    ~Sleeper() {
        const std::lock_guard lock(watch_.sleepers_mutex_);
        std::erase(watch_.sleepers_, this);
    }

    void listen_to(int descriptor) {
        epoll_event event{.events = EPOLLIN};
        if (epoll_ctl(events_.get(), EPOLL_CTL_ADD, descriptor, &event) < 0 && errno != EEXIST)
            check_system(-1, "add to a wait object");
    }
    void ring() { eventfd_write(bell_.get(), 1); }
    void silence() {
        eventfd_t rings = 0;
        eventfd_read(bell_.get(), &rings);
    }
    void sleep(int timeout) {
        epoll_event event{};
        epoll_wait(events_.get(), &event, 1, timeout);
    }
    [[nodiscard]] int descriptor() const { return events_.get(); }

private:
    Watch& watch_;
    Descriptor events_;
    Descriptor bell_;
};

Watch::Watch(Domain& domain, fi_wait_obj wait_object) : domain_(domain) {
    switch (wait_object) {
    case FI_WAIT_NONE:
    case FI_WAIT_UNSPEC:
    case FI_WAIT_YIELD: break;
    case FI_WAIT_FD: wait_object_ = std::make_unique<Sleeper>(*this); break;
    default: refuse(FI_ENOSYS, "the only wait object that a program can have is FI_WAIT_FD");
    }
}

Watch::~Watch() = default;

void Watch::attach(Endpoint& endpoint) {
    if (!std::ranges::contains(endpoints_, &endpoint)) endpoints_.push_back(&endpoint);
    changed(); // sleepers have one more endpoint to listen to
}

void Watch::collect() {
    for (Endpoint* endpoint : endpoints_) endpoint->collect();
}

void Watch::wait(int timeout, const std::function<bool()>& done) {
    const Clock::time_point start = Clock::now();
    const Clock::time_point deadline =
        timeout < 0 ? Clock::time_point::max() : start + std::chrono::milliseconds(timeout);
    std::optional<Sleeper> sleeper;
    std::optional<std::uint64_t> interruptions_before;
    for (;;) {
        const Clock::time_point now = Clock::now();
        {
            const auto lock = domain_.lock();
            if (!interruptions_before) interruptions_before = interruptions_seen_;
            collect();
            if (done() || now >= deadline) return;
            if (!sleeper && now - start >= spin_time) sleeper.emplace(*this);
            if (sleeper) arm(*sleeper);
            // After arming, which silences the bell.
            if (interruptions_ != *interruptions_before) {
                interruptions_seen_ = interruptions_;
                return;
            }
        }
        if (!sleeper) continue;
        const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - now);
        sleeper->sleep(timeout < 0 ? -1 : static_cast<int>(left.count()));
    }
}

void Watch::interrupt() {
    ++interruptions_;
    ring_sleepers();
}

int Watch::control(int command, void* argument) {
    switch (command) {
    case FI_GETWAIT:
        if (!wait_object_) refuse(FI_ENODATA, "there is no wait object: ask for FI_WAIT_FD");
        *static_cast<int*>(argument) = wait_object_->descriptor();
        return 0;
    case FI_GETWAITOBJ:
        *static_cast<fi_wait_obj*>(argument) = wait_object_ ? FI_WAIT_FD : FI_WAIT_UNSPEC;
        return 0;
    default: return -FI_ENOSYS;
    }
}

void Watch::arm_wait_object() {
    if (!wait_object_) refuse(FI_EINVAL, "there is no wait object: ask for FI_WAIT_FD");
    arm(*wait_object_);
}

void Watch::arm(Sleeper& sleeper) {
    sleeper.silence();
    for (Endpoint* endpoint : endpoints_) sleeper.listen_to(endpoint->arm());
    armed_ = true;
}

void Watch::wake() {
    armed_ = false;
    ring_sleepers();
}

void Watch::ring_sleepers() {
    const std::lock_guard lock(sleepers_mutex_);
    for (Sleeper* sleeper : sleepers_) sleeper->ring();
}

} // namespace tern::fabric
