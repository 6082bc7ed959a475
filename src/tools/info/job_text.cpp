#include "tools/info/report.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <map>
#include <ranges>

namespace tern::tools::info {
namespace {

// The JSON has everything; the text stays within a few screens.
constexpr int most_ranks_drawn = 32;
constexpr std::size_t most_lines = 32;

std::string counted(std::size_t count, const char* noun) {
    return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

void print_list(const char* heading, const std::vector<std::string>& lines) {
    if (lines.empty()) return;
    fmt::print("\n{}\n", heading);
    for (std::size_t index = 0; index < std::min(lines.size(), most_lines); ++index)
        fmt::print("  {}\n", lines[index]);
    if (lines.size() > most_lines)
        fmt::print("  and {} more, which --json lists\n", lines.size() - most_lines);
}

// Ascending ranks, as "0-3,8".
std::string rank_list(const std::vector<int>& ranks) {
    std::string list;
    for (auto first = ranks.begin(); first != ranks.end();) {
        auto last = std::adjacent_find(first, ranks.end(), [](int one, int next) { return next != one + 1; });
        if (last == ranks.end()) --last;
        list += fmt::format("{}{}{}", list.empty() ? "" : ",", *first,
                            first == last ? "" : fmt::format("-{}", *last));
        first = last + 1;
    }
    return list;
}

void print_hosts(const JobMap& map) {
    std::map<std::string, std::vector<int>> hosts;
    for (int rank = 0; rank < map.size(); ++rank) hosts[map.hosts[rank]].push_back(rank);
    fmt::print("{} on {}\n", counted(map.hosts.size(), "rank"), counted(hosts.size(), "host"));
    std::vector<std::string> lines;
    lines.reserve(hosts.size());
    for (const auto& [host, ranks] : hosts) lines.push_back(fmt::format("{}: {}", host, rank_list(ranks)));
    print_list("Hosts", lines);
}

std::string speed_of(float latency, float bandwidth) {
    return fmt::format("{:.2f} us, {:.3g} GB/s", latency, bandwidth);
}

void print_routes(const JobMap& map) {
    std::vector<std::string> lines;
    lines.reserve(map.routes.size());
    for (const Route& route : map.routes)
        lines.push_back(fmt::format("{} {}: {}, {}", route.transport,
                                    route.same_host ? "within a host" : "between hosts",
                                    counted(route.pairs, "pair"), speed_of(route.latency, route.bandwidth)));
    print_list("Routes (medians)", lines);
}

char mark_of(const Trial& trial) {
    switch (trial.health) {
    case Health::unknown: return '?';
    case Health::good: return trial.transport[0];
    case Health::slow: return static_cast<char>(std::toupper(trial.transport[0]));
    default: return 'X';
    }
}

void print_matrix(const JobMap& map) {
    fmt::print("\nWho reaches whom (s shm, v verbs, u udp; capitals slow; X broken; ? unknown)\n    ");
    for (int peer = 0; peer < map.size(); ++peer) fmt::print("{:>3}", peer);
    for (int rank = 0; rank < map.size(); ++rank) {
        fmt::print("\n{:>4}", rank);
        for (int peer = 0; peer < map.size(); ++peer)
            fmt::print("{:>3}", peer == rank ? '.' : mark_of(map.between(rank, peer).trial));
    }
    fmt::print("\n");
}

std::string describe(const JobMap& map, const Pair& pair) {
    const auto& [first, second, trial] = pair;
    const std::string ends =
        fmt::format("rank {} on {} and rank {} on {}", first, map.hosts[first], second, map.hosts[second]);
    if (trial.health == Health::unknown) return ends;
    return fmt::format("{}, over {}: {}", ends, trial.transport.data(),
                       works(trial.health) ? speed_of(trial.latency, trial.bandwidth)
                                           : name_of(trial.health));
}

void print_findings(const JobMap& map) {
    std::vector<std::string> slow;
    std::vector<std::string> broken;
    std::vector<std::string> unknown;
    for (const Pair& pair : map.pairs) switch (pair.trial.health) {
        case Health::good: break;
        case Health::slow: slow.push_back(describe(map, pair)); break;
        case Health::unknown: unknown.push_back(describe(map, pair)); break;
        default: broken.push_back(describe(map, pair));
        }
    std::vector<std::string> errors;
    for (const auto& [rank, error] : std::views::enumerate(map.errors))
        if (!error.empty()) errors.push_back(fmt::format("rank {}: {}", rank, error));

    print_list("Slow pairs", slow);
    print_list("Broken pairs", broken);
    print_list("Unknown, as neither rank could report to rank 0", unknown);
    print_list("First errors", errors);
    fmt::print("\n{}: {} good, {} slow, {} broken{}\n", counted(map.pairs.size(), "pair"),
               map.pairs.size() - slow.size() - broken.size() - unknown.size(), slow.size(), broken.size(),
               unknown.empty() ? "" : fmt::format(", {} unknown", unknown.size()));
}

} // namespace

void print_text(const JobMap& map) {
    print_hosts(map);
    print_routes(map);
    if (map.size() <= most_ranks_drawn) print_matrix(map);
    print_findings(map);
}

} // namespace tern::tools::info
