#include "endpoint/diagnosis/wait_graph.hpp"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>
#include <utility>

namespace tern::diagnosis {
namespace {

// On the wire, a word for each member.
constexpr std::uint32_t ends_group = 1U << 31;
constexpr std::uint32_t anyone = ends_group - 1;

bool is_at_work(const WaitGraph::value_type& entry) { return !entry.second->finalizing; }

} // namespace

std::vector<std::uint32_t> Blockage::encode() const {
    std::vector<std::uint32_t> words;
    for (const Group& group : groups) {
        for (const PeerId rank : group)
            words.push_back(rank == any_source ? anyone : static_cast<std::uint32_t>(rank));
        words.back() |= ends_group;
    }
    return words;
}

std::optional<Blockage> Blockage::decode(Bytes bytes, std::size_t job_size) {
    Blockage blockage;
    Group group;
    while (const auto word = take<std::uint32_t>(bytes)) {
        const std::uint32_t rank = *word & ~ends_group;
        if (rank >= job_size && rank != anyone) return std::nullopt;
        group.push_back(rank == anyone ? any_source : PeerId{rank});
        if ((*word & ends_group) != 0) blockage.groups.push_back(std::exchange(group, {}));
    }
    if (!bytes.empty() || !group.empty()) return std::nullopt;
    return blockage;
}

// Frees ranks until no more can be freed, in time proportional to the members of all groups.
WaitGraph deadlocked(WaitGraph graph, bool all_blocked) {
    struct Hold {
        PeerId waiter;
        std::size_t blocked_members;
    };
    std::vector<Hold> holds;
    std::unordered_map<PeerId, std::vector<std::size_t>> holds_by_member;
    std::vector<PeerId> freed;
    for (const auto& [rank, blockage] : graph)
        for (const Blockage::Group& group : blockage->groups) {
            Hold hold{rank, 0};
            for (const PeerId member : group) {
                if (member == any_source ? !all_blocked : !graph.contains(member)) continue;
                holds_by_member[member].push_back(holds.size());
                ++hold.blocked_members;
            }
            if (hold.blocked_members == 0) freed.push_back(rank);
            holds.push_back(hold);
        }

    const auto release = [&](PeerId member) {
        if (const auto held = holds_by_member.extract(member))
            for (const std::size_t index : held.mapped())
                if (--holds[index].blocked_members == 0) freed.push_back(holds[index].waiter);
    };
    while (!freed.empty()) {
        const PeerId rank = freed.back();
        freed.pop_back();
        graph.erase(rank);
        release(rank);
        release(any_source);
    }
    if (std::ranges::none_of(graph, is_at_work)) graph.clear();
    return graph;
}

PeerId culprit_of(PeerId rank, const WaitGraph& deadlock) {
    for (const Blockage::Group& group : deadlock.at(rank)->groups)
        for (const PeerId member : group)
            if (deadlock.contains(member)) return member;
    return any_source;
}

Lineup line_up(const WaitGraph& deadlock) {
    std::vector<PeerId> chain;
    std::unordered_set<PeerId> met;
    PeerId rank = std::ranges::find_if(deadlock, is_at_work)->first;
    for (; rank != any_source && met.insert(rank).second; rank = culprit_of(rank, deadlock))
        chain.push_back(rank);

    const auto cycle = std::ranges::find(chain, rank);
    Lineup lineup{{cycle, chain.end()}, static_cast<std::size_t>(chain.end() - cycle)};
    lineup.ranks.insert(lineup.ranks.end(), std::reverse_iterator(cycle), chain.rend());
    for (const bool at_work : {true, false})
        for (const auto& entry : deadlock)
            if (is_at_work(entry) == at_work && !met.contains(entry.first))
                lineup.ranks.push_back(entry.first);
    return lineup;
}

} // namespace tern::diagnosis
