#include "base/units.hpp"

#include "base/bytes.hpp"
#include "unit.hpp"

#include <random>

using namespace tern;

namespace {

template <typename Parse, typename Value>
void reads(Parse parse, Value expected, std::initializer_list<const char*> spellings) {
    for (const char* text : spellings)
        if (parse(text) != expected) unit::fail(fmt::format("\"{}\" is misread", text));
}

template <typename Parse>
void refuses(Parse parse, std::initializer_list<const char*> spellings) {
    reads(parse, std::nullopt, spellings);
    reads(parse, std::nullopt,
          {"", " ", "-1", "- 1", ".", "nan", "inf", "1 1", "1,5", "1e999999", "0x", "0x-1"});
}

} // namespace

TEST(sizes_are_read_as_people_type_them) {
    reads(parse_size, 64 * KiB,
          {"65536", "64K", "64k", "64KB", "64 kB", "64KiB", " 64 kib ", "\"64K\"", "'64K'\r\n", "+64K",
           "0x10000", "065536", "0.0625M", "65536 bytes"});
    reads(parse_size, 1536 * MiB, {"1.5G", "1536MiB"});
    reads(parse_size, 0U, {"0", "0K", "0.0"});
    reads(parse_size, UINT64_MAX, {"18446744073709551615", "0xffffffffffffffff"});
    refuses(parse_size, {"64Q", "K", "64KK", "1.5", "0.0000001K", "5ms", "18446744073709551616", "16777216T",
                         "0x10000000000000000"});
}

TEST(counts_are_whole) {
    reads(parse_count, 4096U, {"4096", "4K", "0x1000", "0X1000", "4.096e3"});
    reads(parse_count, 0x7fffU, {"0x7fff", "0x7FFF"});
    refuses(parse_count, {"2.5", "4KiB", "ten"});
}

TEST(times_are_read_as_people_type_them) {
    reads(parse_duration, 1500us,
          {"1.5ms", "1500us", "1500 US", "1500\u00b5s", "1500000ns", "0.0015", "1.5 msec"});
    reads(parse_duration, 120s, {"120", "120s", "2m", "2min", "2 Minutes"});
    refuses(parse_duration, {"5K", "0.5ns", "0.0001us", "3000000h", "9223372036854775808ns", "1m30s"});
}

TEST(rates_tell_bits_from_bytes) {
    reads(parse_rate, 1'250'000'000U,
          {"10Gbit", "10 gbit/s", "10Gbps", "10GBPS", "10GBIT", "10Gb/s", "1.25GB/s", "1250MBps",
           "1250000000 bytes/s"});
    reads(parse_rate, 100 * MiB, {"100MiB/s", "800Mibit"});
    reads(parse_rate, 0U, {"0"});
    refuses(parse_rate, {"10", "10G", "10Xbit", "10GB/h", "1bit"});
}

TEST(fractions_are_shares_or_percentages) {
    reads(parse_fraction, 0.1, {"10%", "10 %", "0.1", ".1"});
    reads(parse_fraction, 1.0, {"1", "100%"});
    refuses(parse_fraction, {"10", "101%", "1K"});
}

TEST(flags_take_the_usual_words) {
    reads(parse_flag, true, {"1", "on", "ON", "Yes", "y", " true "});
    reads(parse_flag, false, {"0", "off", "No", "n", "FALSE"});
    refuses(parse_flag, {"2", "maybe", "on off"});
}

TEST(lists_lose_their_padding_and_empty_items) {
    CHECK(split(" a, 'b' ,,c,", ",") == std::vector<std::string_view>{"a", "b", "c"});
    CHECK(split("", ",").empty());
    CHECK_EQ(parse_assignment(" Loss = 10% ")->name, "loss");
    CHECK_EQ(parse_assignment(" Loss = 10% ")->value, "10%");
    CHECK(!parse_assignment("loss"));
}

TEST(quantities_print_in_their_largest_exact_unit) {
    CHECK_EQ(print_size(0), "0");
    CHECK_EQ(print_size(1025), "1025B");
    CHECK_EQ(print_size(1536 * KiB), "1536KiB");
    CHECK_EQ(print_duration(250ms), "250ms");
    CHECK_EQ(print_rate(1'250'000'000), "1250MB/s");
    CHECK_EQ(print_fraction(0.07), "7%");
}

TEST(what_is_printed_reads_back_exactly) {
    std::mt19937_64 random(1);
    for (int trial = 0; trial < 2000; ++trial) {
        const std::uint64_t value = (random() >> random() % 64) << random() % 48;
        CHECK(parse_size(print_size(value)) == value);
        CHECK(parse_rate(print_rate(value)) == value);
        const Duration time(value / 2);
        CHECK(parse_duration(print_duration(time)) == time);
        const double share = static_cast<double>(value % 1'000'000'001) / 1e9;
        CHECK(parse_fraction(print_fraction(share)) == share);
    }
}
