#include "endpoint/diagnosis/summary.hpp"

#include "unit.hpp"

namespace tern::diagnosis {
namespace {

constexpr std::uint64_t second = 1'000'000'000;

// Of a busy job with nothing to improve, but for `change`.
std::string summary_with(void (*change)(Tally&)) {
    Tally tally{10 * second, 5 * second, 3, {.udp_messages_sent = 100'000, .packets_sent = 100'000}};
    change(tally);
    Summary summary;
    CHECK(summary.add(PeerId{0}, bytes_of(tally)));
    return summary.describe(Settings::defaults(), 1);
}

bool hints(void (*change)(Tally&)) { return summary_with(change).find("hint") != std::string::npos; }

TEST(counters_are_summed_and_peaks_name_their_rank) {
    const Tally first{
        second, second / 4, 7, {.shm_messages_sent = 5, .shm_bytes_sent = 1024, .unexpected_queue_peak = 1}};
    const Tally third{3 * second,
                      3 * second / 2,
                      2,
                      {.shm_messages_sent = 3,
                       .shm_bytes_sent = 512,
                       .messages_unexpected = 2,
                       .unexpected_queue_peak = 2,
                       .unexpected_bytes_peak = 3 * MiB}};
    Summary summary;
    summary.add(PeerId{0}, bytes_of(first));
    summary.add(PeerId{2}, bytes_of(third));
    summary.add(PeerId{2}, bytes_of(third));
    CHECK_EQ(summary.describe(Settings::defaults(), 3),
             "tern: summary of 2 of 3 ranks, over 3.000 s\n"
             "  shm         8 messages, 1.5 KiB\n"
             "  protocols   8 eager, 0 rendezvous, 0 held back for lack of credit\n"
             "  unexpected  2 messages (25.0%)\n"
             "  queue peaks 7 posted on rank 0, 2 unexpected on rank 2, 3.0 MiB held on rank 2\n"
             "  waiting     43.8% of the time, with 0 sleeps\n"
             "              from 25.0% on rank 0 to 50.0% on rank 2\n");
}

TEST(each_trouble_has_its_hint) {
    CHECK_CONTAINS(summary_with([](Tally& tally) { tally.stats.sends_without_credit = 1; }),
                   "TERN_UNEXPECTED_MAX");
    CHECK_CONTAINS(summary_with([](Tally& tally) { tally.stats.messages_unexpected = 60'000; }),
                   "posting it sooner");
    CHECK_CONTAINS(summary_with([](Tally& tally) { tally.stats.packets_resent = 2'000; }), "TERN_UDP_BUFFER");
    CHECK_CONTAINS(summary_with([](Tally& tally) { tally.stats.mtu_reductions = 1; }), "TERN_MTU");
    CHECK_CONTAINS(summary_with([](Tally& tally) { tally.stats.zero_copy_fallbacks = 1; }), "ulimit -l");
    CHECK_CONTAINS(summary_with([](Tally& tally) { tally.stats.memory_registrations = 5'000; }),
                   "tern_register_memory");
    CHECK_CONTAINS(summary_with([](Tally& tally) { tally.stats.sleeps = 4'000; }), "TERN_SPIN");
}

TEST(no_hint_is_given_where_it_would_not_help) {
    CHECK(!hints([](Tally& /*tally*/) {}));
    CHECK(!hints([](Tally& tally) { tally.stats.packets_resent = tally.stats.packets_duplicate = 2'000; }));
    CHECK(!hints([](Tally& tally) { tally.stats.sleeps = 1'000; }));
    CHECK(!hints([](Tally& tally) { tally.stats.sleeps = 50'000; }));
}

} // namespace
} // namespace tern::diagnosis
