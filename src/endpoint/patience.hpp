// How a thread spends the time until its message comes: spinning, yielding its core, or asleep.
//
// It learns whether the core is shared from how long a yield takes, which covers more ranks than cores,
// other jobs on the host, and threads, with no knowledge of any of them.
#pragma once

#include "base/clock.hpp"

#include <algorithm>
#include <cstdint>

namespace tern {

class Patience {
public:
    enum class Step : std::uint8_t { spin, yield, sleep };

    // Whether others are waiting for this core, so that spinning only delays them.
    [[nodiscard]] bool crowded() const { return crowding_ != 0; }

    // `limit` is TERN_SPIN.
    [[nodiscard]] Step next(Time now, Duration idle, Duration limit) const;
    // Returns how long that took.
    static Duration yield(Time now);
    void note_yield(Time start, Duration away);

    // On a crowded core a short spin pays only if the peer is running elsewhere just then. It is tried while
    // it mostly succeeds, and otherwise now and again.
    bool tries_short_spin() { return spin_credit_ != 0 || ++waits_ % waits_per_trial == 0; }
    void note_short_spin(bool succeeded) {
        spin_credit_ = succeeded ? std::min(spin_credit_ + 1, most_spin_credit) : spin_credit_ / 2;
    }

    // Whether a wait may yield without timing it. Some still must, to notice when the core changes hands.
    bool trusts_yields() { return !lost_last_slice_ && ++crowded_waits_ % waits_per_trial != 0; }

    // A test has found nothing. A loop of them must let others run, like a wait.
    void note_fruitless_test() {
        if (!crowded() && ++fruitless_tests_ % tests_per_yield != 0) return;
        const Time now = Clock::now();
        note_yield(now, yield(now));
    }

private:
    static constexpr std::uint32_t tests_per_yield = 512;
    static constexpr std::uint32_t waits_per_trial = 16;
    static constexpr std::uint32_t most_spin_credit = 4;

    bool slow_yield_switched();

    std::uint32_t crowding_ = 0;
    std::uint32_t switches_in_a_row_ = 0;
    long switches_ = 0;
    std::uint32_t fruitless_tests_ = 0;
    std::uint32_t waits_ = 0;
    std::uint32_t crowded_waits_ = 0;
    std::uint32_t spin_credit_ = 0;
    bool lost_last_slice_ = false;
    std::uint32_t slices_lost_ = 0; // in a row, with little time between
    Time hogged_until_{};
};

} // namespace tern
