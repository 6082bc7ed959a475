#include "tools/info/job_map.hpp"

#include <algorithm>
#include <map>

namespace tern::tools::info {
namespace {

constexpr float slow_factor = 3;
// In microseconds. Sockets and caches alone put this much between the pairs of one host.
constexpr float latency_slack = 1;

// Of an even number, the better of the middle two, so that one slow pair in two stands out.
template <typename Better>
float median(std::vector<Trial*>& trials, float Trial::* figure, Better better) {
    const auto middle = trials.begin() + static_cast<std::ptrdiff_t>(trials.size() - 1) / 2;
    std::ranges::nth_element(trials, middle, better, figure);
    return (*middle)->*figure;
}

} // namespace

JobMap::JobMap(int size) : hosts(size), errors(size) {
    for (int first = 0; first < size; ++first)
        for (int second = first + 1; second < size; ++second) pairs.push_back({first, second, {}});
}

std::size_t JobMap::index_of(int one, int other) const {
    const auto first = static_cast<std::size_t>(std::min(one, other));
    const auto second = static_cast<std::size_t>(std::max(one, other));
    return first * (2 * hosts.size() - first - 1) / 2 + (second - first - 1);
}

std::size_t JobMap::broken_pairs() const {
    return std::ranges::count_if(pairs, [](const Pair& pair) { return !works(pair.trial.health); });
}

void JobMap::record(int rank, int peer, const Trial& trial) {
    Trial& known = pairs[index_of(rank, peer)].trial;
    if (trial.health > known.health || (trial.health == known.health && rank < peer)) known = trial;
}

void JobMap::judge() {
    std::map<std::pair<std::string, bool>, std::vector<Trial*>> alike;
    for (auto& [first, second, trial] : pairs)
        if (works(trial.health) && trial.bandwidth > 0)
            alike[{trial.transport.data(), trial.same_host}].push_back(&trial);

    for (auto& [kind, trials] : alike) {
        const Route route{kind.first, kind.second, trials.size(),
                          median(trials, &Trial::latency, std::less()),
                          median(trials, &Trial::bandwidth, std::greater())};
        for (Trial* trial : trials)
            if (trial->latency > slow_factor * route.latency + latency_slack ||
                trial->bandwidth < route.bandwidth / slow_factor)
                trial->health = Health::slow;
        routes.push_back(route);
    }
}

} // namespace tern::tools::info
