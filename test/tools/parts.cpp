// The parts of tern-perf and tern-info that judge: each must be able to say no.
#include "tools/info/job_map.hpp"
#include "tools/perf/payload.hpp"
#include "tools/perf/timings.hpp"
#include "unit.hpp"

#include <set>

using namespace tern::tools;
using namespace std::chrono_literals;
using info::Health;
using perf::Check;

TEST(a_full_check_sees_any_wrong_byte_and_none_beyond_the_message) {
    for (const std::size_t size : {0, 1, 7, 8, 9, 16, 61, 64}) {
        const perf::Payloads payloads(size, 3);
        payloads.write(1, 5, Check::all);
        CHECK(payloads.holds(1, 5, Check::all));
        auto* const bytes = reinterpret_cast<unsigned char*>(payloads.at(1));
        for (std::size_t offset = 0; offset < size + 8; ++offset) {
            bytes[offset] ^= 0x10;
            CHECK_EQ(payloads.holds(1, 5, Check::all), offset >= size);
            bytes[offset] ^= 0x10;
        }
    }
}

TEST(a_quick_check_sees_stale_messages_and_wrong_ends) {
    for (const std::size_t size : {1, 8, 100, 4096}) {
        const perf::Payloads payloads(size, 1);
        payloads.write(0, 5, Check::ends);
        CHECK(payloads.holds(0, 5, Check::ends));
        CHECK(!payloads.holds(0, 6, Check::ends));
        auto* const bytes = reinterpret_cast<unsigned char*>(payloads.at(0));
        for (const std::size_t offset : {std::size_t{0}, size - 1}) {
            bytes[offset] ^= 1;
            CHECK(!payloads.holds(0, 5, Check::ends));
            bytes[offset] ^= 1;
        }
    }
}

TEST(percentiles_are_within_their_stated_error) {
    perf::Timings timings;
    for (int time = 10'000; time >= 1; --time) timings.add(time * 1us);
    CHECK_EQ(timings.percentile(0), perf::Seconds(1us));
    CHECK_EQ(timings.percentile(1), perf::Seconds(10ms));
    CHECK_LT(std::abs(timings.mean() / 5000.5us - 1), 1e-9);
    for (const double share : {0.5, 0.9, 0.99, 0.999})
        CHECK_LT(std::abs(timings.percentile(share) / (share * 10ms) - 1), 0.004);
}

TEST(timings_take_any_duration_and_skip_pauses) {
    perf::Timings timings;
    timings.lap();
    timings.pause();
    timings.lap();
    CHECK_EQ(timings.count(), 0);
    timings.lap();
    timings.add(0ns);
    timings.add(24h * 365 * 100);
    CHECK_EQ(timings.count(), 3);
    CHECK_EQ(timings.percentile(0), perf::Seconds(1ns));
}

TEST(every_two_ranks_meet_once) {
    for (int size = 1; size <= 9; ++size) {
        const info::JobMap map(size);
        std::multiset<const info::Pair*> met;
        for (int round = 0; round < size; ++round) {
            for (int rank = 0; rank < size; ++rank) {
                const int peer = info::partner_in(round, rank, size);
                CHECK_EQ(info::partner_in(round, peer, size), rank);
                if (rank >= peer) continue;
                const info::Pair& pair = map.between(peer, rank);
                CHECK(pair.first == rank && pair.second == peer);
                met.insert(&pair);
            }
        }
        for (const info::Pair& pair : map.pairs) CHECK_EQ(met.count(&pair), 1);
    }
}

TEST(a_pair_is_slow_only_beside_its_own_kind) {
    info::JobMap map(4);
    map.record(0, 1, {0.1F, 10, Health::good, true, {"shm"}});
    map.record(2, 3, {0.4F, 8, Health::good, true, {"shm"}});
    map.record(0, 2, {10, 1, Health::good, false, {"udp"}});
    map.record(0, 3, {11, 1, Health::good, false, {"udp"}});
    map.record(1, 2, {90, 1, Health::good, false, {"udp"}});
    map.record(1, 3, {12, 0.1F, Health::good, false, {"udp"}});
    map.judge();

    for (const auto& [first, second, trial] : map.pairs)
        CHECK_EQ(trial.health, first == 1 ? Health::slow : Health::good);
    CHECK_EQ(map.routes.size(), 2);
    CHECK_EQ(map.routes[1].latency, 11.0F);
    CHECK_EQ(map.broken_pairs(), 0);
}

TEST(a_pair_is_broken_if_either_end_says_so_or_neither_reports) {
    info::JobMap map(3);
    map.record(1, 0, {0, 0, Health::no_answer});
    map.record(0, 1, {1, 1, Health::good});
    map.record(2, 0, {0, 0, Health::good});
    map.record(0, 2, {1, 2, Health::good});
    CHECK_EQ(map.between(0, 1).trial.health, Health::no_answer);
    CHECK_EQ(map.between(0, 2).trial.bandwidth, 2.0F);
    CHECK_EQ(map.broken_pairs(), 2);
}
