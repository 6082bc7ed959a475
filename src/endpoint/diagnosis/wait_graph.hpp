// Who waits for whom, and which of them can therefore never go on.
#pragma once

#include "match/request.hpp"

#include <map>
#include <vector>

namespace tern::diagnosis {

// What holds up a rank whose threads all wait. It goes on once every rank of some group has acted, so a wait
// for all its requests is one group, and a wait for any is a group for each. Any rank can stand in for
// `any_source`. With no group, it never sends or receives again.
struct Blockage {
    using Group = std::vector<PeerId>;

    std::vector<Group> groups;
    bool finalizing = false;

    [[nodiscard]] std::vector<std::uint32_t> encode() const;
    static std::optional<Blockage> decode(Bytes bytes, std::size_t job_size);
};

using WaitGraph = std::map<PeerId, const Blockage*>;

// The ranks that stay blocked even if each rank outside the graph does all that it could; none, if they are
// all in finalize. `all_blocked` says that every rank outside it is dead.
WaitGraph deadlocked(WaitGraph graph, bool all_blocked);

// A rank of the deadlock that this one waits for by name, or else `any_source`.
PeerId culprit_of(PeerId rank, const WaitGraph& deadlock);

// A deadlock's ranks, with those at its root first.
struct Lineup {
    std::vector<PeerId> ranks;
    std::size_t cycle = 0; // each of the first so many waits for the next, and the last for the first
};
Lineup line_up(const WaitGraph& deadlock);

} // namespace tern::diagnosis
