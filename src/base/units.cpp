#include "base/units.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <span>

namespace tern {
namespace {

struct Unit {
    std::string_view spellings; // the first is the one printed
    std::uint64_t scale;
};

// Each table ascends.
constexpr std::array count_units{Unit{"K ki", 1ULL << 10}, Unit{"M mi", 1ULL << 20},
                                 Unit{"G gi", 1ULL << 30}};
constexpr std::array size_units{Unit{"B byte bytes", 1}, Unit{"KiB k kb ki", 1ULL << 10},
                                Unit{"MiB m mb mi", 1ULL << 20}, Unit{"GiB g gb gi", 1ULL << 30},
                                Unit{"TiB t tb ti", 1ULL << 40}};
constexpr std::uint64_t second = 1'000'000'000;
constexpr std::array time_units{Unit{"ns nsec", 1},
                                Unit{"us usec \u00b5s \u03bcs", 1'000},
                                Unit{"ms msec", 1'000'000},
                                Unit{"s sec secs second seconds", second},
                                Unit{"min m mins minute minutes", 60 * second},
                                Unit{"h hr hour hours", 3600 * second}};
constexpr std::array rate_prefixes{
    Unit{"k", 1'000},         Unit{"Ki", 1ULL << 10}, Unit{"M", 1'000'000},        Unit{"Mi", 1ULL << 20},
    Unit{"G", 1'000'000'000}, Unit{"Gi", 1ULL << 30}, Unit{"T", 1'000'000'000'000}};

bool is_among(std::string_view word, std::string_view spellings) {
    return std::ranges::any_of(split(spellings, " "),
                               [typed = folded(word)](auto spelling) { return folded(spelling) == typed; });
}

// `bare` is the scale of a number with no unit.
std::optional<std::uint64_t> scale_of(std::string_view typed, std::span<const Unit> units,
                                      std::uint64_t bare) {
    if (typed.empty()) return bare;
    const auto unit =
        std::ranges::find_if(units, [&](const Unit& u) { return is_among(typed, u.spellings); });
    return unit == units.end() ? std::nullopt : std::optional(unit->scale);
}

struct Quantity {
    long double number; // wide enough to hold any 64-bit integer exactly
    std::string_view unit;
};

std::optional<Quantity> parse_quantity(std::string_view text) {
    text = trimmed(text);
    if (text.starts_with('+')) text.remove_prefix(1);
    // from_chars would also take a minus sign, "inf" and "nan".
    if (text.find_first_of("0123456789.") != 0) return std::nullopt;

    const char* const end = text.data() + text.size();
    long double number = 0;
    std::from_chars_result parsed{};
    if (text.starts_with("0x") || text.starts_with("0X")) {
        std::uint64_t whole = 0;
        parsed = std::from_chars(text.data() + 2, end, whole, 16);
        number = static_cast<long double>(whole);
    } else {
        parsed = std::from_chars(text.data(), end, number);
    }
    if (parsed.ec != std::errc()) return std::nullopt;
    return Quantity{number, trimmed({parsed.ptr, end})};
}

// Rounds, but never to zero, which often means "off".
std::optional<std::uint64_t> to_integer(long double value) {
    const long double whole = std::round(value);
    if (whole >= 0x1p64L || (whole == 0 && value != 0)) return std::nullopt;
    return static_cast<std::uint64_t>(whole);
}

std::optional<std::uint64_t> parse_scaled(std::string_view text, std::span<const Unit> units,
                                          std::uint64_t bare) {
    const auto quantity = parse_quantity(text);
    if (!quantity) return std::nullopt;
    const auto scale = scale_of(quantity->unit, units, bare);
    if (!scale || (*scale == 1 && quantity->number != std::floor(quantity->number))) return std::nullopt;
    return to_integer(quantity->number * static_cast<long double>(*scale));
}

// In the largest unit that divides it.
std::string print_scaled(std::uint64_t value, std::span<const Unit> units) {
    Unit best{"", 1};
    for (const Unit& unit : units)
        if (value != 0 && value % unit.scale == 0) best = unit;
    return fmt::format("{}{}", value / best.scale, best.spellings.substr(0, best.spellings.find(' ')));
}

} // namespace

std::string_view trimmed(std::string_view text) {
    constexpr std::string_view padding = " \t\r\n\"'";
    text.remove_prefix(std::min(text.find_first_not_of(padding), text.size()));
    return text.substr(0, text.find_last_not_of(padding) + 1);
}

std::string folded(std::string_view text) {
    std::string word(trimmed(text));
    for (char& letter : word) {
        if (letter >= 'A' && letter <= 'Z') letter = static_cast<char>(letter - 'A' + 'a');
        if (letter == '-') letter = '_';
    }
    return word;
}

std::vector<std::string_view> split(std::string_view text, std::string_view separators) {
    std::vector<std::string_view> items;
    while (!text.empty()) {
        const std::size_t end = std::min(text.find_first_of(separators), text.size());
        if (const auto item = trimmed(text.substr(0, end)); !item.empty()) items.push_back(item);
        text.remove_prefix(std::min(end + 1, text.size()));
    }
    return items;
}

std::optional<Assignment> parse_assignment(std::string_view text) {
    const std::size_t sign = text.find('=');
    if (sign == std::string_view::npos) return std::nullopt;
    return Assignment{folded(text.substr(0, sign)), trimmed(text.substr(sign + 1))};
}

std::optional<bool> parse_flag(std::string_view text) {
    if (is_among(text, "on yes y true 1 enable enabled")) return true;
    if (is_among(text, "off no n false 0 disable disabled")) return false;
    return std::nullopt;
}

std::optional<std::uint64_t> parse_count(std::string_view text) { return parse_scaled(text, count_units, 1); }

std::optional<std::uint64_t> parse_size(std::string_view text) { return parse_scaled(text, size_units, 1); }

std::optional<Duration> parse_duration(std::string_view text) {
    const auto nanoseconds = parse_scaled(text, time_units, second);
    if (!nanoseconds || *nanoseconds > static_cast<std::uint64_t>(Duration::max().count()))
        return std::nullopt;
    return Duration(*nanoseconds);
}

std::optional<std::uint64_t> parse_rate(std::string_view text) {
    const auto quantity = parse_quantity(text);
    if (!quantity) return std::nullopt;
    if (quantity->number == 0 && quantity->unit.empty()) return 0;

    const std::size_t prefix = quantity->unit.find_first_of("bB");
    if (prefix == std::string_view::npos) return std::nullopt;
    const std::string_view base = quantity->unit.substr(prefix);
    const bool bits =
        base == "b/s" || base == "b" || (base != "Bps" && is_among(base, "bit bits bit/s bits/s bps"));
    if (!bits && !is_among(base, "B B/s Bps byte/s bytes/s")) return std::nullopt;

    const auto scale = scale_of(quantity->unit.substr(0, prefix), rate_prefixes, 1);
    if (!scale) return std::nullopt;
    return to_integer(quantity->number * static_cast<long double>(*scale) / (bits ? 8 : 1));
}

std::optional<double> parse_fraction(std::string_view text) {
    const auto quantity = parse_quantity(text);
    if (!quantity || !(quantity->unit.empty() || quantity->unit == "%")) return std::nullopt;
    // Billionths, so that every fraction prints exactly as a percentage.
    const auto parts = to_integer(quantity->number * (quantity->unit.empty() ? 1e9L : 1e7L));
    if (!parts || *parts > 1'000'000'000) return std::nullopt;
    return static_cast<double>(*parts) / 1e9;
}

std::string print_size(std::uint64_t bytes) { return print_scaled(bytes, size_units); }

std::string print_duration(Duration duration) {
    constexpr std::size_t up_to_seconds = 4;
    return print_scaled(static_cast<std::uint64_t>(duration.count()),
                        std::span(time_units).first(up_to_seconds));
}

std::string print_rate(std::uint64_t bytes_per_second) {
    return print_scaled(bytes_per_second, rate_prefixes) + "B/s";
}

std::string print_fraction(double fraction) { return fmt::format("{:.10g}%", fraction * 100); }

} // namespace tern
