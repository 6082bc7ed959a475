// How a thread spends the time until its message comes: spinning, yielding its core, or asleep.
//
// It learns whether the core is shared from how long a yield takes, which covers more ranks than cores,
// other jobs on the host, and threads, with no knowledge of any of them.
#pragma once

#include "base/clock.hpp"

#include <cstdint>

namespace tern {

class Patience {
public:
    enum class Step : std::uint8_t { spin, yield, sleep };

    // Whether others are waiting for this core, so that spinning only delays them.
    [[nodiscard]] bool crowded() const { return crowding_ != 0; }

    // `limit` is TERN_SPIN.
    [[nodiscard]] Step next(Time now, Duration idle, Duration limit) const;
    void yield(Time now);

    // A test has found nothing. A loop of them must let others run, like a wait.
    void note_fruitless_test() {
        if (crowded() || ++fruitless_tests_ % tests_per_yield == 0) yield(Clock::now());
    }

private:
    static constexpr std::uint32_t tests_per_yield = 512;

    std::uint32_t crowding_ = 0;
    std::uint32_t fruitless_tests_ = 0;
    std::uint32_t slices_lost_ = 0; // in a row, with little time between
    Time hogged_until_{};
};

} // namespace tern
