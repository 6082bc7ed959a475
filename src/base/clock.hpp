// Time as the library measures it.
#pragma once

#include <chrono>

namespace tern {

using Clock = std::chrono::steady_clock;
using Time = Clock::time_point;
using Duration = std::chrono::nanoseconds;
using namespace std::chrono_literals;

inline constexpr Time never = Time::max();

} // namespace tern
