#include "endpoint/biased_lock.hpp"

#include <linux/membarrier.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <thread>
#include <utility>

namespace tern {
namespace {

// Enough turns at the mutex to repay the withdrawal that may follow them.
constexpr std::uint32_t turns_alone = 1024;

bool membarrier(int command) { return syscall(SYS_membarrier, command, 0, 0) == 0; }

} // namespace

// Where the call is denied, the lock is a plain mutex.
BiasedLock::BiasedLock() : can_favour_(membarrier(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED)) {}

void BiasedLock::lock() {
    if (!mutex_.try_lock()) {
        ++rivals_;
        mutex_.lock();
        --rivals_;
    }
    if (Seat* const seat = favourite_.load(); seat != &nobody_) {
        favourite_ = &nobody_;
        if (seat->thread != this_thread()) {
            ++rivals_;
            membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED);
            while (seat->inside.load(std::memory_order_acquire)) std::this_thread::yield();
            --rivals_;
        }
    }
    holder_ = nullptr;
}

void BiasedLock::unlock() {
    Seat* const seat = holder_;
    if (seat == nullptr) return mutex_.unlock();
    // A rival waits for whichever of the two it has seen.
    favourite_ = &nobody_;
    seat->inside = false;
}

void BiasedLock::unlock_and_court() {
    if (std::exchange(suitor_, this_thread()) != this_thread()) {
        turns_to_favour_ = turns_alone;
    } else if (turns_to_favour_ != 0) {
        --turns_to_favour_;
    } else if (can_favour_ && !wanted()) {
        auto seat = std::ranges::find(seats_, suitor_, &Seat::thread);
        if (seat == seats_.end()) {
            seats_.emplace_front().thread = suitor_;
            seat = seats_.begin();
        }
        favourite_ = &*seat;
    }
    mutex_.unlock();
}

} // namespace tern
