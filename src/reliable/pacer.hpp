// Limits the rate at which data leaves on one rail.
#pragma once

#include "base/clock.hpp"

#include <algorithm>
#include <cstdint>

namespace tern::reliable {

class Pacer {
public:
    explicit Pacer(std::uint64_t bytes_per_second)
        : bytes_per_ns_(static_cast<double>(bytes_per_second) / 1e9) {}

    // When the bytes sent so far have been paid for.
    [[nodiscard]] Time ready_at() const { return paid_until_; }

    // How many packets may leave together; at least one.
    [[nodiscard]] std::size_t burst(std::size_t mtu) const {
        return static_cast<std::size_t>(bytes_per_ns_ * static_cast<double>(quantum.count())) / mtu + 1;
    }

    void charge(std::size_t bytes, Time now) {
        const Duration cost(static_cast<Duration::rep>(static_cast<double>(bytes) / bytes_per_ns_));
        paid_until_ = std::max(paid_until_, now - slack) + cost;
    }

private:
    static constexpr Duration quantum = 50us;
    // Time that may be made up, since a sleeping rank wakes late.
    static constexpr Duration slack = 200us;

    double bytes_per_ns_;
    Time paid_until_ = Time::min();
};

} // namespace tern::reliable
