#include "endpoint/biased_lock.hpp"
#include "unit.hpp"

#include <thread>
#include <vector>

namespace {

using tern::BiasedLock;

// Returns whether the thread was the favourite.
bool locked(BiasedLock& lock, auto action) {
    const bool favoured = lock.try_lock_as_favourite();
    if (!favoured) lock.lock();
    action();
    favoured ? lock.unlock_as_favourite() : lock.unlock_and_court();
    return favoured;
}

int turns_until_favoured(BiasedLock& lock) {
    int turns = 0;
    while (turns < 100000 && !locked(lock, [] {})) ++turns;
    return turns;
}

TEST(the_favour_goes_to_whichever_thread_is_alone) {
    BiasedLock lock;
    CHECK_EQ(turns_until_favoured(lock), 1);

    int turns = 0;
    std::thread([&] { turns = turns_until_favoured(lock); }).join();
    CHECK(turns > 1 && turns < 2000);
    CHECK(!lock.try_lock_as_favourite());
}

TEST(a_visit_that_does_not_court_costs_the_favourite_one_turn) {
    BiasedLock lock;
    turns_until_favoured(lock);
    std::thread([&] { const std::lock_guard visit(lock); }).join();
    CHECK_EQ(turns_until_favoured(lock), 1);
}

TEST(it_excludes_while_the_favour_changes_hands) {
    constexpr std::uint64_t threads = 3;
    constexpr std::uint64_t bursts = 150;
    constexpr std::uint64_t burst = 4000;
    BiasedLock lock;
    volatile std::uint64_t count = 0;
    const auto compete = [&] {
        for (std::uint64_t turn = 1; turn <= bursts * burst; ++turn) {
            locked(lock, [&] { count = count + 1; });
            if (turn % burst == 0) std::this_thread::sleep_for(std::chrono::microseconds(turn / burst % 50));
        }
    };
    // So that the favour changes hands at least once, however the threads are scheduled.
    CHECK_LT(turns_until_favoured(lock), 2000);
    std::vector<std::jthread> rivals;
    for (std::uint64_t thread = 1; thread < threads; ++thread) rivals.emplace_back(compete);
    compete();
    rivals.clear();
    CHECK_EQ(std::uint64_t{count}, threads * bursts * burst);
}

} // namespace
