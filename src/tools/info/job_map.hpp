// Who in a job reaches whom, over what, and how fast.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

namespace tern::tools::info {

enum class Health : std::uint8_t {
    unknown, // neither rank could report to rank 0
    good,
    slow,
    no_answer,
    fails_under_load, // it greeted, and then lost messages
    corrupts
};

constexpr const char* name_of(Health health) {
    return std::array{
        "unknown", "good", "slow", "no answer", "fails under load", "corrupts data"}[static_cast<std::size_t>(
        health)];
}

constexpr bool works(Health health) { return health == Health::good || health == Health::slow; }

// What one rank found about the way to another. It travels to rank 0 as it is.
struct Trial {
    float latency = 0;   // the best half round trip, in microseconds
    float bandwidth = 0; // the best of long messages, in GB/s
    Health health = Health::unknown;
    bool same_host = false;
    std::array<char, 6> transport{}; // null-terminated
};

struct Pair {
    int first;
    int second;
    Trial trial;
};

// The working pairs that have the same transport, and are alike in sharing a host or not.
struct Route {
    std::string transport;
    bool same_host;
    std::size_t pairs;
    float latency; // medians
    float bandwidth;
};

struct JobMap {
    std::vector<std::string> hosts;  // by rank
    std::vector<std::string> errors; // by rank: the first that it met, or empty
    std::vector<Pair> pairs;         // (0,1), (0,2), ... (1,2), ...
    std::vector<Route> routes;

    explicit JobMap(int size);

    [[nodiscard]] int size() const { return static_cast<int>(hosts.size()); }
    [[nodiscard]] const Pair& between(int one, int other) const { return pairs[index_of(one, other)]; }
    [[nodiscard]] std::size_t broken_pairs() const;

    // Of the two ends' trials the worse counts, or else the lower rank's, which has the figures.
    void record(int rank, int peer, const Trial& trial);
    // Finds the routes, and marks the pairs that are several times slower than their route's median.
    void judge();

private:
    [[nodiscard]] std::size_t index_of(int one, int other) const;
};

// In `size` rounds every two ranks meet once. A rank whose partner is itself sits the round out.
constexpr int partner_in(int round, int rank, int size) { return (round + size - rank) % size; }

} // namespace tern::tools::info
