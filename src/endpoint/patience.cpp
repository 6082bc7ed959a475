#include "endpoint/patience.hpp"

#include <thread>

namespace tern {
namespace {

// Longer than most round trips.
constexpr Duration pure_spin = 30us;

// A yield that takes longer has let another thread run. The scheduler does not always switch when it could,
// so it takes several quick ones to show that the core is free again.
constexpr Duration context_switch = 1200ns;
constexpr std::uint32_t quick_yields_to_clear = 6;

// A yield that takes longer went to a thread that computes, and keeps the core for its whole slice.
// Sleeping is then the better way to give it up, as a woken thread goes first.
constexpr Duration time_slice = 1ms;
constexpr int slices_without_yields = 16;
constexpr Duration longest_without_yields = 100ms;

} // namespace

Patience::Step Patience::next(Time now, Duration idle, Duration limit) const {
    if (idle >= limit) return Step::sleep;
    if (idle < pure_spin && !crowded()) return Step::spin;
    return now < hogged_until_ ? Step::sleep : Step::yield;
}

void Patience::yield(Time now) {
    std::this_thread::yield();
    const Duration away = Clock::now() - now;
    if (away >= time_slice) {
        hogged_until_ = now + away + std::min(slices_without_yields * away, longest_without_yields);
        crowding_ = 0;
    } else if (away >= context_switch) {
        crowding_ = quick_yields_to_clear;
    } else if (crowded()) {
        --crowding_;
    }
}

} // namespace tern
