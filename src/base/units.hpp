// Quantities and lists as people type them, and as Tern prints them.
//
// A parser ignores letter case and surrounding spaces and quotes. It gives nothing for a negative
// number, an unknown unit or a value too large for its type. What a printer gives, its parser reads
// back exactly.
#pragma once

#include "base/clock.hpp"

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tern {

std::string_view trimmed(std::string_view text);
// Trimmed and in lower case, with '_' for '-': the form in which words are compared.
std::string folded(std::string_view text);
// Trimmed, and without the empty ones.
std::vector<std::string_view> split(std::string_view text, std::string_view separators);

struct Assignment {
    std::string name; // folded
    std::string_view value;
};
// "loss = 10%".
std::optional<Assignment> parse_assignment(std::string_view text);

// "on", "off", "yes", "no", "true", "false", "1", "0".
std::optional<bool> parse_flag(std::string_view text);
// "4096", "0x1000", "4K".
std::optional<std::uint64_t> parse_count(std::string_view text);
// Bytes: "512", "64K", "64 kB", "1.5MiB". Every prefix is a power of 1024.
std::optional<std::uint64_t> parse_size(std::string_view text);
// "50us", "1.5 ms", "2min", "1h". A bare number is seconds.
std::optional<Duration> parse_duration(std::string_view text);
// Bytes a second: "10Gbit", "10Gbps", "1GB/s", "100MiB/s". Case matters only in "Gb/s" against "GB/s".
std::optional<std::uint64_t> parse_rate(std::string_view text);
// From 0 to 1: "10%", "0.1".
std::optional<double> parse_fraction(std::string_view text);

std::string print_size(std::uint64_t bytes);
std::string print_duration(Duration duration);
std::string print_rate(std::uint64_t bytes_per_second);
std::string print_fraction(double fraction);

} // namespace tern
