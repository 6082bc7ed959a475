#include "endpoint/signal.hpp"

#include "base/error.hpp"

#include <boost/container/small_vector.hpp>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/timerfd.h>

namespace tern {

Signal::Signal() : descriptor_(checked(eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC), "create an eventfd")) {}

void Signal::raise() const { eventfd_write(descriptor(), 1); }

void Signal::clear() const {
    eventfd_t count = 0;
    eventfd_read(descriptor(), &count);
}

Alarm::Alarm() : descriptor_(checked(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC), "create a timer")) {}

void Alarm::set(Duration delay) const {
    const itimerspec once{.it_value = {delay / 1s, (delay % 1s).count()}};
    timerfd_settime(descriptor(), 0, &once, nullptr);
}

bool sleep_until(Time deadline, const Signal& signal, std::span<const int> descriptors) {
    boost::container::small_vector<pollfd, 8> polled{{signal.descriptor(), POLLIN, 0}};
    for (const int descriptor : descriptors) polled.push_back({descriptor, POLLIN, 0});
    const Duration left = std::max(deadline - Clock::now(), 0ns);
    const timespec timeout{left / 1s, (left % 1s).count()};
    ppoll(polled.data(), polled.size(), deadline == never ? nullptr : &timeout, nullptr);
    if (polled.front().revents != 0) signal.clear();
    return !descriptors.empty() && polled.back().revents != 0;
}

} // namespace tern
