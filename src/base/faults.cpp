#include "base/faults.hpp"

#include "base/units.hpp"

#include <fmt/core.h>

namespace tern {
namespace {

template <typename T>
bool store(T& field, const std::optional<T>& value) {
    if (value) field = *value;
    return value.has_value();
}

// "3" or "7..9".
bool add_span(std::vector<Faults::Span>& spans, std::string_view text) {
    const std::size_t dots = text.find("..");
    const auto first = parse_count(text.substr(0, dots));
    const auto last = dots == std::string_view::npos ? first : parse_count(text.substr(dots + 2));
    if (!first || !last || *first == 0 || *first > *last) return false;
    spans.push_back({*first, *last});
    return true;
}

bool apply(Faults& faults, const Assignment& assignment) {
    const auto& [name, value] = assignment;
    if (name == "loss") return store(faults.loss, parse_fraction(value));
    if (name == "duplicate") return store(faults.duplicate, parse_fraction(value));
    if (name == "reorder") return store(faults.reorder, parse_fraction(value));
    if (name == "delay") return store(faults.delay, parse_duration(value)) && faults.delay <= 10s;
    if (name == "seed") return store(faults.seed, parse_count(value));
    if (name == "mtu") return store(faults.mtu, parse_size(value));
    if (name == "drop") return add_span(faults.drop, value);
    if (name == "rail") return (faults.rail = parse_count(value)).has_value();
    return false;
}

} // namespace

std::optional<Faults> Faults::parse(std::string_view text) {
    Faults faults;
    if (const std::string word = folded(text); word == "none" || word == "off") return faults;
    for (const std::string_view item : split(text, ",;")) {
        const auto assignment = parse_assignment(item);
        if (!assignment || !apply(faults, *assignment)) return std::nullopt;
    }
    return faults;
}

std::string Faults::print() const {
    std::string text;
    if (loss > 0) text += ",loss=" + print_fraction(loss);
    if (duplicate > 0) text += ",duplicate=" + print_fraction(duplicate);
    if (reorder > 0) text += ",reorder=" + print_fraction(reorder);
    if (delay > 0ns) text += ",delay=" + print_duration(delay);
    if (seed > 0) text += fmt::format(",seed={}", seed);
    if (mtu > 0) text += fmt::format(",mtu={}", mtu);
    for (const Span& span : drop) text += fmt::format(",drop={}..{}", span.first, span.last);
    if (rail) text += fmt::format(",rail={}", *rail);
    return text.empty() ? "none" : text.substr(1);
}

} // namespace tern
