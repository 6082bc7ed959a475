// A lock that costs its favoured thread two plain stores, and any other thread a system call.
//
// The favoured thread announces itself and then checks that it is still favoured, with no fence between.
// A rival withdraws the favour, and membarrier() then puts that fence into the favoured thread for it.
#pragma once

#include "base/cpu.hpp"

#include <atomic>
#include <forward_list>
#include <mutex>

namespace tern {

class BiasedLock {
public:
    BiasedLock();

    bool try_lock_as_favourite() {
        Seat* const seat = try_sit();
        if (seat != nullptr) [[likely]]
            holder_ = seat;
        return seat != nullptr;
    }

    // Gives the result of an action that leaves the lock alone, or false if the caller is not the favourite.
    template <typename Action>
    bool try_as_favourite(Action action) {
        Seat* const seat = try_sit();
        if (seat == nullptr) [[unlikely]]
            return false;
        const bool result = action();
        seat->leave();
        return result;
    }

    // Of the caller, which holds the lock.
    [[nodiscard]] bool held_as_favourite() const { return holder_ != nullptr; }

    void unlock_as_favourite() { holder_->leave(); }

    // For any thread. Nobody is favoured afterwards.
    void lock();
    // However the lock is held. Nobody is favoured afterwards.
    void unlock();
    // After lock(). Favours the caller if it has been the only thread to call this for a while.
    void unlock_and_court();

    // Whether another thread is waiting for the lock.
    [[nodiscard]] bool wanted() const { return rivals_.load(std::memory_order_relaxed) != 0; }

private:
    using Thread = const void*;

    // A seat never changes hands, so a thread that is late with its store harms nobody else.
    struct alignas(cache_line) Seat {
        // Release: pairs with the acquire with which lock() waits for the seat.
        void leave() { inside.store(false, std::memory_order_release); }

        Thread thread = nullptr;
        std::atomic<bool> inside = false;
    };

    static Thread this_thread() { return __builtin_thread_pointer(); }

    Seat* try_sit() {
        // Acquire: pairs with the store that made the seat the favourite.
        Seat* const seat = favourite_.load(std::memory_order_acquire);
        if (seat->thread != this_thread()) [[unlikely]]
            return nullptr;
        seat->inside.store(true, std::memory_order_relaxed);
        std::atomic_signal_fence(std::memory_order_seq_cst);
        if (favourite_.load(std::memory_order_relaxed) == seat) [[likely]]
            return seat;
        seat->leave();
        return nullptr;
    }

    std::atomic<Seat*> favourite_ = &nobody_;
    Seat* holder_ = nullptr; // null while the mutex is held
    std::atomic<std::uint32_t> rivals_ = 0;
    std::mutex mutex_;
    bool can_favour_;
    Thread suitor_ = this_thread();
    std::uint32_t turns_to_favour_ = 0;
    std::forward_list<Seat> seats_;
    Seat nobody_;
};

} // namespace tern
