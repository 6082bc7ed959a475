#include "endpoint/waiter.hpp"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

namespace tern {

// std::atomic::wait has no deadline.
void Waiter::sleep() {
    State expected = State::awake;
    if (!state_.compare_exchange_strong(expected, State::asleep)) return;
    const Duration until = deadline.time_since_epoch();
    const timespec timeout{until / 1s, (until % 1s).count()};
    syscall(SYS_futex, &state_, FUTEX_WAIT_BITSET_PRIVATE, State::asleep,
            deadline == never ? nullptr : &timeout, nullptr, FUTEX_BITSET_MATCH_ANY);
}

void Waiter::wake() {
    if (state_.exchange(State::woken) == State::asleep) syscall(SYS_futex, &state_, FUTEX_WAKE_PRIVATE, 1);
}

} // namespace tern
