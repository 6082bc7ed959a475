// How each type of setting is read, printed and described. `range` is its column in settings.def.
#pragma once

#include "base/settings.hpp"
#include "base/units.hpp"

#include <fmt/core.h>

#include <type_traits>

namespace tern {

// Each specialisation offers:
//
//   optional<T> parse(text, range)    nothing if the text is malformed or out of range
//   string      print(value, range)   what parse reads back
//   string      accepts(range)        completes "it accepts ..."
//
// A type that is none of those below does the work itself, and its range says what it accepts.
template <typename T>
struct Syntax {
    static std::optional<T> parse(std::string_view text, std::string_view /*range*/) {
        return T::parse(text);
    }
    static std::string print(const T& value, std::string_view /*range*/) { return value.print(); }
    static std::string accepts(std::string_view range) { return std::string(range); }
};

// "LOW..HIGH".
struct Bounds {
    explicit Bounds(std::string_view range)
        : low(range.substr(0, range.find(".."))), high(range.substr(low.size() + 2)) {}

    template <typename Parse>
    auto parse_within(std::string_view text, Parse parse) const {
        const auto value = parse(text);
        return value && parse(low) <= value && value <= parse(high) ? value : std::nullopt;
    }

    std::string_view low;
    std::string_view high;
};

// A quantity within bounds, which `Derived::noun` names.
template <typename T, auto Parse, auto Print, typename Derived>
struct QuantitySyntax {
    static std::optional<T> parse(std::string_view text, std::string_view range) {
        const auto value = Bounds(range).parse_within(text, Parse);
        return value ? std::optional(static_cast<T>(*value)) : std::nullopt;
    }
    static std::string print(T value, std::string_view /*range*/) { return Print(value); }
    static std::string accepts(std::string_view range) {
        const Bounds bounds(range);
        return fmt::format("{} from {} to {}", Derived::noun, bounds.low, bounds.high);
    }
};

template <>
struct Syntax<Count> : QuantitySyntax<Count, parse_count, nullptr, Syntax<Count>> {
    static constexpr const char* noun = "a whole number";
    static std::string print(Count value, std::string_view range) {
        return !range.contains("0x") ? std::to_string(value) : fmt::format("{:#x}", value);
    }
};

template <>
struct Syntax<Size> : QuantitySyntax<Size, parse_size, print_size, Syntax<Size>> {
    static constexpr const char* noun = "a size";
};

template <>
struct Syntax<Duration> : QuantitySyntax<Duration, parse_duration, print_duration, Syntax<Duration>> {
    static constexpr const char* noun = "a time";
};

template <>
struct Syntax<Rate> : QuantitySyntax<Rate, parse_rate, nullptr, Syntax<Rate>> {
    static constexpr const char* noun = "a rate";
    static std::string print(Rate rate, std::string_view /*range*/) {
        return print_rate(rate.bytes_per_second);
    }
};

template <>
struct Syntax<Flag> {
    static std::optional<Flag> parse(std::string_view text, std::string_view /*range*/) {
        return parse_flag(text);
    }
    static std::string print(Flag value, std::string_view /*range*/) { return value ? "on" : "off"; }
    static std::string accepts(std::string_view /*range*/) { return "on or off"; }
};

template <>
struct Syntax<Text> {
    static std::optional<Text> parse(std::string_view text, std::string_view /*range*/) { return Text(text); }
    static std::string print(const Text& value, std::string_view /*range*/) { return value; }
    static std::string accepts(std::string_view range) {
        return std::string(range.empty() ? "any text" : range);
    }
};

template <>
struct Syntax<Names> {
    static std::optional<Names> parse(std::string_view text, std::string_view range);
    static std::string print(const Names& names, std::string_view range);
    static std::string accepts(std::string_view /*range*/) { return "names separated by commas"; }
};

template <>
struct Syntax<Transports> {
    static std::optional<Transports> parse(std::string_view text, std::string_view range);
    static std::string print(const Transports& transports, std::string_view range);
    static std::string accepts(std::string_view /*range*/) {
        return "any of shm, verbs and udp separated by commas, or after ^ those to leave out";
    }
};

template <>
struct Syntax<PortRange> {
    static std::optional<PortRange> parse(std::string_view text, std::string_view range);
    static std::string print(PortRange ports, std::string_view range);
    static std::string accepts(std::string_view range);
};

// The words of a choice: "none/off|error|warn/warning" has three, two of them with a synonym.
std::optional<std::size_t> find_word(std::string_view text, std::string_view words);
std::string word_at(std::size_t index, std::string_view words);
std::string list_words(std::string_view words);

template <typename T>
    requires std::is_enum_v<T>
struct Syntax<T> {
    static std::optional<T> parse(std::string_view text, std::string_view range) {
        const auto index = find_word(text, range);
        return index ? std::optional(static_cast<T>(*index)) : std::nullopt;
    }
    static std::string print(T value, std::string_view range) {
        return word_at(static_cast<std::size_t>(value), range);
    }
    static std::string accepts(std::string_view range) { return list_words(range); }
};

// The range is "WORD|RANGE", where the word, such as auto or off, stands for no value.
template <typename T>
struct Syntax<Optional<T>> {
    static std::optional<Optional<T>> parse(std::string_view text, std::string_view range) {
        if (find_word(text, word(range))) return std::make_optional(Optional<T>());
        const auto value = Syntax<T>::parse(text, rest(range));
        return value ? std::make_optional(value) : std::nullopt;
    }
    static std::string print(const Optional<T>& value, std::string_view range) {
        return value ? Syntax<T>::print(*value, rest(range)) : word_at(0, range);
    }
    static std::string accepts(std::string_view range) {
        return fmt::format("{}, or {}", word_at(0, range), Syntax<T>::accepts(rest(range)));
    }

private:
    static std::string_view word(std::string_view range) { return range.substr(0, range.find('|')); }
    static std::string_view rest(std::string_view range) { return range.substr(word(range).size() + 1); }
};

} // namespace tern
