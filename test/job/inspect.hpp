// Reading an endpoint's counters and settings, and what this process has used.
#pragma once

#include <tern/tern.h>

#include <array>
#include <chrono>
#include <cstdint>
#include <cstdlib>
#include <ctime>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>

namespace tern::test {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr std::int64_t timeout(std::chrono::nanoseconds span) { return span.count(); }

inline std::uint64_t counter(tern_endpoint_t* endpoint, std::string_view name) {
    std::array<tern_stat_t, 256> stats{};
    std::size_t count = 0;
    tern_get_stats(endpoint, stats.data(), stats.size(), &count);
    for (const tern_stat_t& stat : std::span(stats).first(count))
        if (name == stat.name) return stat.value;
    throw std::invalid_argument("there is no counter named " + std::string(name));
}

inline std::string option(tern_endpoint_t* endpoint, const char* name) {
    std::array<char, 256> value{};
    if (tern_get_option(endpoint, name, value.data(), value.size()) != TERN_OK)
        throw std::invalid_argument(tern_error_message());
    return value.data();
}

inline std::size_t size_option(tern_endpoint_t* endpoint, const char* name) {
    const std::string text = option(endpoint, name);
    char* unit = nullptr;
    const std::size_t number = std::strtoull(text.c_str(), &unit, 10);
    const std::size_t power = std::string_view("BKMGT").find(*unit);
    return power == std::string_view::npos ? number : number << 10 * power;
}

// Of every thread, so that Tern's own are counted.
inline double cpu_seconds() { return static_cast<double>(std::clock()) / CLOCKS_PER_SEC; }

inline double seconds_since(Clock::time_point start) {
    return std::chrono::duration<double>(Clock::now() - start).count();
}

} // namespace tern::test
