#include "endpoint/patience.hpp"

#include <sys/resource.h>

#include <thread>
#include <utility>

namespace tern {
namespace {

// Longer than most round trips.
constexpr Duration pure_spin = 30us;

// A yield that takes longer has let another thread run. The scheduler does not always switch when it could,
// so it takes several quick ones to show that the core is free again.
constexpr Duration context_switch = 1200ns;
constexpr std::uint32_t quick_yields_to_clear = 6;
constexpr std::uint32_t first_checks = 4;
constexpr std::uint32_t yields_per_check = 64;

// A yield that takes longer went to a thread that computes, and keeps the core for its whole slice.
// If that goes on, sleeping is the better way to give the core up, as a woken thread goes first.
constexpr Duration time_slice = 1ms;
constexpr std::uint32_t slices_forgiven = 2;
constexpr std::uint32_t most_slices_counted = 7;
constexpr Duration longest_without_yields = 100ms;

} // namespace

Patience::Step Patience::next(Time now, Duration idle, Duration limit) const {
    if (idle >= limit) return Step::sleep;
    if (idle < pure_spin && !crowded()) return Step::spin;
    return now < hogged_until_ ? Step::sleep : Step::yield;
}

Duration Patience::yield(Time now) {
    std::this_thread::yield();
    return Clock::now() - now;
}

// Where system calls are slow, so is a yield that switches to nobody. The kernel's count of switches tells
// the two apart. Once it has confirmed a few in a row, it is seldom asked.
bool Patience::slow_yield_switched() {
    if (++switches_in_a_row_ > first_checks && switches_in_a_row_ % yields_per_check != 0) return true;
    rusage usage{};
    ::getrusage(RUSAGE_THREAD, &usage);
    const long switches = usage.ru_nivcsw + usage.ru_nvcsw;
    // Some sandboxes count nothing.
    if (std::exchange(switches_, switches) != switches || switches == 0) return true;
    switches_in_a_row_ = 0;
    return false;
}

void Patience::note_yield(Time start, Duration away) {
    lost_last_slice_ = away >= time_slice;
    if (lost_last_slice_) {
        const bool in_a_row = start - hogged_until_ < away;
        slices_lost_ = in_a_row ? std::min(slices_lost_ + 1, most_slices_counted) : 1;
        hogged_until_ = start + away;
        if (slices_lost_ > slices_forgiven)
            hogged_until_ +=
                std::min(away * (1U << (slices_lost_ - slices_forgiven)), longest_without_yields);
    } else if (away >= context_switch) {
        crowding_ = slow_yield_switched() ? quick_yields_to_clear : crowding_ / 2;
    } else if (crowded()) {
        --crowding_;
    }
}

} // namespace tern
