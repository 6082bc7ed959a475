// Tells local receivers whether a rank would answer them at once. Only a hint.
#pragma once

#include <atomic>
#include <cstdint>

namespace tern::shm {

// Its owner writes it under the endpoint's lock. The lowest bit says that it waits; the rest count its tests.
class Presence {
public:
    using Glance = std::uint32_t;

    void set_waiting(bool waiting) { set((glance() & ~Glance{1}) | Glance{waiting}); }
    void note_test() { set(glance() + one_test); }

    [[nodiscard]] Glance glance() const { return state_.load(std::memory_order_relaxed); }

    // Whether the owner is in a wait, or in a loop of tests. `earlier` is a few microseconds old.
    [[nodiscard]] bool attends(Glance earlier) const {
        const Glance now = glance();
        return (now & 1) != 0 || (now | 1) - earlier >= tests_of_a_loop * one_test;
    }

private:
    static constexpr Glance one_test = 2;
    static constexpr Glance tests_of_a_loop = 3;

    void set(Glance state) { state_.store(state, std::memory_order_relaxed); }

    std::atomic<Glance> state_ = 0;
};

} // namespace tern::shm
