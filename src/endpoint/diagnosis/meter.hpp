// What one rank contributes to the summary of TERN_STATS.
#pragma once

#include "base/clock.hpp"
#include "base/stats.hpp"
#include "match/expected_queue.hpp"

namespace tern::diagnosis {

struct Tally {
    std::uint64_t lifetime; // in nanoseconds
    std::uint64_t waited;   // with at least one thread in a wait
    std::uint64_t posted_peak;
    Stats stats;
};

class Meter {
public:
    Meter(const Stats& stats, ExpectedQueue& expected) : stats_(stats), expected_(expected) {}

    void start() { start_ = Clock::now(); }

    void begin_wait(Time now) {
        if (waiters_++ == 0) waiting_since_ = now;
        sample(now);
    }
    void end_wait(Time now) {
        if (--waiters_ == 0) waited_ += now - waiting_since_;
    }

    // The queue does not count its receives, so a long one is counted more rarely.
    void sample(Time now) {
        if (now < next_sample_) return;
        std::uint64_t posted = 0;
        expected_.for_each([&posted](const Request& /*receive*/) { ++posted; });
        posted_peak_ = std::max(posted_peak_, posted);
        next_sample_ = now + static_cast<Duration::rep>(posted) * 100ns;
    }

    [[nodiscard]] Tally read() const {
        return {static_cast<std::uint64_t>((Clock::now() - start_).count()),
                static_cast<std::uint64_t>(waited_.count()), posted_peak_, stats_};
    }

private:
    const Stats& stats_;
    ExpectedQueue& expected_;
    Time start_{};
    std::size_t waiters_ = 0;
    Time waiting_since_{};
    Duration waited_{};
    Time next_sample_{};
    std::uint64_t posted_peak_ = 0;
};

} // namespace tern::diagnosis
