#include "verbs/quick_clock.hpp"

#include <algorithm>
#include <cstdint>

namespace tern::verbs {

#if defined(__x86_64__)

namespace {

constexpr std::uint64_t most_cycles_carried = 1U << 20;
constexpr Duration least_baseline = 1ms;
// Nanoseconds per cycle are kept in fixed point, and believed between 8 GHz and 0.5 GHz.
constexpr std::uint64_t one = 1U << 20;
constexpr double least_period = 0.125;
constexpr double greatest_period = 2;

struct Reading {
    std::uint64_t cycles;
    Time time;
};

struct Counter {
    Reading first;
    Reading last;
    std::uint64_t period; // 0 while it is not known
    Time given;
};

[[gnu::noinline]] void take_reading(Counter& counter) {
    const Reading now{__builtin_ia32_rdtsc(), Clock::now()};
    const Duration baseline = now.time - counter.first.time;
    counter.last = now;
    if (baseline < least_baseline) return;
    const double period =
        static_cast<double>(baseline.count()) / static_cast<double>((now.cycles - counter.first.cycles) | 1U);
    const bool credible = counter.first.cycles != 0 && period >= least_period && period <= greatest_period;
    counter.period = credible ? static_cast<std::uint64_t>(period * one) : 0;
    if (!credible) counter.first = now;
}

} // namespace

Time quick_now() {
    thread_local Counter own{};
    Counter* place = &own;
    asm("" : "+r"(place)); // or else each use finds it anew, by a call
    Counter& counter = *place;
    std::uint64_t cycles = __builtin_ia32_rdtsc() - counter.last.cycles;
    if (cycles > most_cycles_carried || counter.period == 0) [[unlikely]] {
        take_reading(counter);
        cycles = 0;
    }
    return counter.given =
               std::max(counter.given, counter.last.time + Duration(cycles * counter.period / one));
}

#else

Time quick_now() { return Clock::now(); }

#endif

} // namespace tern::verbs
