#include "base/setting_types.hpp"

#include <algorithm>

namespace tern {
namespace {

constexpr std::string_view list_separators = ",; \t\r\n";

// In the order of Transport, with the names that other runtimes use for shared memory and for UD.
constexpr std::string_view transport_words = "self|shm/sm|verbs/ud/ib|udp";

} // namespace

std::optional<std::size_t> find_word(std::string_view text, std::string_view words) {
    const std::string typed = folded(text);
    const auto choices = split(words, "|");
    for (std::size_t index = 0; index < choices.size(); ++index)
        for (const auto spelling : split(choices[index], "/"))
            if (folded(spelling) == typed) return index;
    return std::nullopt;
}

std::string word_at(std::size_t index, std::string_view words) {
    return std::string(split(split(words, "|").at(index), "/").front());
}

std::string list_words(std::string_view words) {
    const std::size_t count = split(words, "|").size();
    std::string list = word_at(0, words);
    for (std::size_t index = 1; index < count; ++index)
        list += (index + 1 < count ? ", " : " or ") + word_at(index, words);
    return list;
}

std::optional<Names> Syntax<Names>::parse(std::string_view text, std::string_view /*range*/) {
    Names names;
    for (const auto name : split(text, list_separators))
        if (!std::ranges::contains(names, name)) names.emplace_back(name);
    return names;
}

std::string Syntax<Names>::print(const Names& names, std::string_view /*range*/) {
    std::string list;
    for (const auto& name : names) list += (list.empty() ? "" : ",") + name;
    return list;
}

std::optional<Transports> Syntax<Transports>::parse(std::string_view text, std::string_view /*range*/) {
    Transports chosen{Transport::shm, Transport::verbs, Transport::udp};
    if (folded(text) == "all") return chosen;

    const bool leave_out = text.starts_with('^');
    Transports named;
    for (const auto word : split(text.substr(leave_out ? 1 : 0), list_separators)) {
        const auto transport = Syntax<Transport>::parse(word, transport_words);
        if (!transport) return std::nullopt;
        named.push_back(*transport);
    }
    if (named.empty()) return std::nullopt;
    std::erase_if(chosen, [&](Transport each) { return std::ranges::contains(named, each) == leave_out; });
    return chosen;
}

std::string Syntax<Transports>::print(const Transports& transports, std::string_view range) {
    Names names;
    for (const Transport transport : transports) names.emplace_back(name_of(transport));
    return names.empty() ? name_of(Transport::self) : Syntax<Names>::print(names, range);
}

std::optional<PortRange> Syntax<PortRange>::parse(std::string_view text, std::string_view range) {
    const std::size_t first_end = std::min(text.find_first_of("-:."), text.size());
    const std::string_view rest = text.substr(first_end);
    if (rest.starts_with('.') && !rest.starts_with("..")) return std::nullopt;

    const auto first = Syntax<Count>::parse(text.substr(0, first_end), range);
    const auto last = rest.empty() ? first : Syntax<Count>::parse(rest.substr(rest[0] == '.' ? 2 : 1), range);
    if (!first || !last || *first > *last) return std::nullopt;
    return PortRange{static_cast<std::uint16_t>(*first), static_cast<std::uint16_t>(*last)};
}

std::string Syntax<PortRange>::print(PortRange ports, std::string_view /*range*/) {
    return ports.first == ports.last ? std::to_string(ports.first)
                                     : fmt::format("{}-{}", ports.first, ports.last);
}

std::string Syntax<PortRange>::accepts(std::string_view range) {
    const Bounds bounds(range);
    return fmt::format("a port or FIRST-LAST, from {} to {}", bounds.low, bounds.high);
}

} // namespace tern
