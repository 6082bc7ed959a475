#include "endpoint/diagnosis/wait_graph.hpp"

#include "unit.hpp"

#include <algorithm>
#include <random>

namespace tern::diagnosis {
namespace {

using Blockages = std::map<PeerId, Blockage>;

WaitGraph graph_of(const Blockages& blockages) {
    WaitGraph graph;
    for (const auto& [rank, blockage] : blockages) graph.emplace(rank, &blockage);
    return graph;
}

// The definition, with no thought for its cost.
WaitGraph deadlocked_by_definition(WaitGraph graph, std::size_t job_size) {
    const auto can_act = [&](PeerId rank) {
        return rank == any_source ? graph.size() < job_size : !graph.contains(rank);
    };
    const auto goes_on = [&](const auto& entry) {
        return std::ranges::any_of(entry.second->groups,
                                   [&](const auto& group) { return std::ranges::all_of(group, can_act); });
    };
    while (std::erase_if(graph, goes_on) != 0) {
    }
    if (std::ranges::all_of(graph, [](const auto& entry) { return entry.second->finalizing; })) graph.clear();
    return graph;
}

Blockages random_blockages(std::mt19937& random, std::uint32_t job_size) {
    const auto below = [&random](std::uint32_t limit) {
        return static_cast<std::uint32_t>(random() % limit);
    };
    Blockages blockages;
    for (std::uint32_t rank = 0; rank < job_size; ++rank) {
        if (below(5) == 0) continue;
        Blockage& blockage = blockages[PeerId{rank}];
        blockage.finalizing = below(12) == 0;
        blockage.groups.resize(blockage.finalizing ? 0 : 1 + below(3));
        for (Blockage::Group& group : blockage.groups)
            for (std::uint32_t members = 1 + below(2); members != 0; --members)
                group.push_back(below(6) == 0 ? any_source : PeerId{below(job_size)});
    }
    return blockages;
}

void check_lineup(const WaitGraph& deadlock) {
    Lineup lineup = line_up(deadlock);
    for (std::size_t index = 0; index < lineup.cycle; ++index)
        CHECK_EQ(culprit_of(lineup.ranks[index], deadlock), lineup.ranks[(index + 1) % lineup.cycle]);
    std::ranges::sort(lineup.ranks);
    CHECK(std::ranges::equal(lineup.ranks, deadlock, {}, {}, &WaitGraph::value_type::first));
}

TEST(random_graphs_have_the_deadlock_that_the_definition_gives) {
    std::mt19937 random(1);
    int deadlocks = 0;
    for (int trial = 0; trial < 20'000; ++trial) {
        const std::uint32_t job_size = 1 + trial % 9;
        const Blockages blockages = random_blockages(random, job_size);
        const WaitGraph found = deadlocked(graph_of(blockages), blockages.size() == job_size);
        CHECK(found == deadlocked_by_definition(graph_of(blockages), job_size));
        if (found.empty()) continue;
        ++deadlocks;
        check_lineup(found);
    }
    CHECK_GT(deadlocks, 2'000);
    CHECK_LT(deadlocks, 18'000);
}

TEST(a_chain_of_100000_ranks_is_a_deadlock_only_once_it_closes) {
    constexpr std::uint32_t last = 99'999;
    Blockages blockages;
    for (std::uint32_t rank = 0; rank < last; ++rank) blockages[PeerId{rank}].groups = {{PeerId{rank + 1}}};
    CHECK(deadlocked(graph_of(blockages), false).empty());

    blockages[PeerId{last}].groups = {{PeerId{last - 1}}};
    const Lineup lineup = line_up(deadlocked(graph_of(blockages), true));
    CHECK_EQ(lineup.ranks.size(), last + 1);
    CHECK_EQ(lineup.cycle, 2);
    CHECK_EQ(lineup.ranks.front(), PeerId{last - 1});
}

TEST(a_blockage_survives_the_wire) {
    std::mt19937 random(2);
    for (const auto& [rank, blockage] : random_blockages(random, 200)) {
        const std::vector<std::uint32_t> words = blockage.encode();
        CHECK(Blockage::decode(std::as_bytes(std::span(words)), 200)->groups == blockage.groups);
    }
}

} // namespace
} // namespace tern::diagnosis
