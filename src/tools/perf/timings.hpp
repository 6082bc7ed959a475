// The distribution of round times, in fixed memory however long the run.
#pragma once

#include "base/clock.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <vector>

namespace tern::tools::perf {

using Seconds = std::chrono::duration<double>;

class Timings {
public:
    // Records the time since the last lap; the first lap after a pause only starts the clock.
    void lap() {
        const Time now = Clock::now();
        if (last_lap_ != Time()) add(now - last_lap_);
        last_lap_ = now;
    }
    void pause() { last_lap_ = {}; }

    void add(Duration time) {
        time = std::max(time, Duration(1));
        ++buckets_[(std::bit_cast<std::uint32_t>(static_cast<float>(time.count())) >> dropped_bits) -
                   first_bucket];
        ++count_;
        total_ += time;
        least_ = std::min(least_, time);
        most_ = std::max(most_, time);
    }

    [[nodiscard]] std::uint64_t count() const { return count_; }
    [[nodiscard]] Seconds total() const { return total_; }
    [[nodiscard]] Seconds mean() const { return total() / count_; }

    // The time within which this share of the rounds ended: exact at 0 and 1, and to 0.4% between.
    [[nodiscard]] Seconds percentile(double share) const {
        const auto wanted = static_cast<std::uint64_t>(std::ceil(share * static_cast<double>(count_)));
        if (wanted <= 1) return least_;
        if (wanted >= count_) return most_;
        std::uint32_t bucket = 0;
        for (std::uint64_t seen = buckets_[0]; seen < wanted;) seen += buckets_[++bucket];
        const auto middle =
            std::bit_cast<float>((bucket + first_bucket) << dropped_bits | 1U << (dropped_bits - 1));
        return std::clamp<Seconds>(Seconds(middle * 1e-9), least_, most_);
    }

private:
    // A bucket is a float's exponent and the top seven bits of its mantissa.
    static constexpr unsigned dropped_bits = 16;
    static constexpr std::uint32_t first_bucket = std::bit_cast<std::uint32_t>(1.0F) >> dropped_bits;
    static constexpr std::uint32_t last_bucket = std::bit_cast<std::uint32_t>(0x1p63F) >> dropped_bits;

    std::vector<std::uint64_t> buckets_ = std::vector<std::uint64_t>(last_bucket - first_bucket + 1);
    std::uint64_t count_ = 0;
    Duration total_{};
    Duration least_ = Duration::max();
    Duration most_{};
    Time last_lap_;
};

} // namespace tern::tools::perf
