// Groups: lists of peers that never change.
#include "mpi/comm.hpp"
#include "mpi/entry.hpp"

#include <algorithm>
#include <ranges>

namespace tern::mpi {
namespace {

struct Group : Object<Group, MPI_Group, MPI_ERR_GROUP> {
    static constexpr const char* noun = "group";
    Peers peers;
};

const Peers nobody;

void create(MPI_Group* result, Peers peers) {
    required(result, "newgroup");
    *result = make_group(std::move(peers));
}

// Those of `peers` that are, or are not, in `others`.
Peers filter(const Peers& peers, const Peers& others, bool present) {
    const std::vector<int> found = positions(peers, others);
    Peers kept;
    for (const auto [peer, rank] : std::views::zip(peers, found))
        if ((rank != MPI_UNDEFINED) == present) kept.push_back(peer);
    return kept;
}

int peer_at(const Peers& peers, MPI_Count rank) {
    if (rank < 0 || rank >= std::ssize(peers))
        fail(MPI_ERR_RANK, "there is no rank {} in a group of {}", rank, peers.size());
    return peers[rank];
}

Peers distinct(Peers chosen) {
    Peers sorted = chosen;
    std::ranges::sort(sorted);
    if (std::ranges::adjacent_find(sorted) != sorted.end()) fail(MPI_ERR_RANK, "a rank is named twice");
    return chosen;
}

Peers choose(MPI_Group group, int count, const int* ranks) {
    const Peers& peers = peers_of(group);
    Peers chosen;
    for (const int rank : array(ranks, count, "ranks")) chosen.push_back(peer_at(peers, rank));
    return distinct(std::move(chosen));
}

Peers choose(MPI_Group group, int count, int (*ranges)[3]) {
    const Peers& peers = peers_of(group);
    Peers chosen;
    for (const auto& [first, last, stride] : array(ranges, count, "ranges")) {
        if (stride == 0 || (stride > 0 ? first > last : first < last))
            fail(MPI_ERR_ARG, "a stride of {} does not lead from {} to {}", stride, first, last);
        for (MPI_Count rank = first; stride > 0 ? rank <= last : rank >= last; rank += stride)
            chosen.push_back(peer_at(peers, rank));
    }
    return distinct(std::move(chosen));
}

} // namespace

const Peers& peers_of(MPI_Group group) {
    return group == MPI_GROUP_EMPTY ? nobody : Group::from(group).peers;
}

MPI_Group make_group(Peers peers) {
    return peers.empty() ? MPI_GROUP_EMPTY : (new Group{{}, std::move(peers)})->handle();
}

int rank_among(const Peers& peers) {
    const auto found = std::ranges::find(peers, world.rank);
    return found == peers.end() ? MPI_UNDEFINED : static_cast<int>(found - peers.begin());
}

std::vector<int> positions(const Peers& wanted, const Peers& peers) {
    std::vector<int> position_of(world.size, MPI_UNDEFINED);
    for (int position = 0; const int peer : peers) position_of[peer] = position++;
    std::vector<int> found(wanted.size());
    std::ranges::transform(wanted, found.begin(), [&](int peer) { return position_of[peer]; });
    return found;
}

int compare(const Peers& first, const Peers& second) {
    if (first == second) return MPI_IDENT;
    return first.size() == second.size() && filter(first, second, false).empty() ? MPI_SIMILAR : MPI_UNEQUAL;
}

MPI_FUNCTION(Group_size, MPI_Group group, int* size) {
    required(size, "size") = static_cast<int>(peers_of(group).size());
}

MPI_FUNCTION(Group_rank, MPI_Group group, int* rank) { required(rank, "rank") = rank_among(peers_of(group)); }

MPI_FUNCTION(Group_translate_ranks, MPI_Group from, int count, const int* ranks, MPI_Group to, int* results) {
    const std::vector<int> translated = positions(peers_of(from), peers_of(to));
    std::ranges::transform(
        array(ranks, count, "ranks"), array(results, count, "the results").begin(),
        [&](int rank) { return rank == MPI_PROC_NULL ? rank : peer_at(translated, rank); });
}

MPI_FUNCTION(Group_compare, MPI_Group first, MPI_Group second, int* result) {
    required(result, "result") = compare(peers_of(first), peers_of(second));
}

MPI_FUNCTION(Group_union, MPI_Group first, MPI_Group second, MPI_Group* result) {
    Peers peers = peers_of(first);
    for (const int peer : filter(peers_of(second), peers, false)) peers.push_back(peer);
    create(result, std::move(peers));
}

MPI_FUNCTION(Group_intersection, MPI_Group first, MPI_Group second, MPI_Group* result) {
    create(result, filter(peers_of(first), peers_of(second), true));
}

MPI_FUNCTION(Group_difference, MPI_Group first, MPI_Group second, MPI_Group* result) {
    create(result, filter(peers_of(first), peers_of(second), false));
}

MPI_FUNCTION(Group_incl, MPI_Group group, int count, auto* ranks, MPI_Group* result) {
    create(result, choose(group, count, ranks));
}

MPI_FUNCTION(Group_excl, MPI_Group group, int count, auto* ranks, MPI_Group* result) {
    create(result, filter(peers_of(group), choose(group, count, ranks), false));
}

MPI_ENTRY(Group_range_incl, do_Group_incl, 4)
MPI_ENTRY(Group_range_excl, do_Group_excl, 4)

MPI_FUNCTION(Group_free, MPI_Group* group) {
    if (required(group, "group") != MPI_GROUP_EMPTY) delete &Group::from(*group);
    *group = MPI_GROUP_NULL;
}

} // namespace tern::mpi
