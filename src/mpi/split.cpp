// The calls that make communicators. Nearly all are a split.
#include "mpi/collective.hpp"
#include "mpi/entry.hpp"

#include <algorithm>

namespace tern::mpi {
namespace {

template <typename T>
std::vector<T> collect(const Team& team, const T& own) {
    std::vector<T> all(team.size);
    all[team.rank] = own;
    allgather(team, Blocks(bytes_of(all.data()).data, sizeof(T)));
    return all;
}

struct Offer {
    int color;
    int key;
    int side; // in an intercommunicator: 0 for the group that is listed first, else 1
    Member member;
};

// Those who chose the same color, by side and then by key.
std::vector<Offer> agree(const Team& team, const Offer& own) {
    std::vector<Offer> offers = collect(team, own);
    std::erase_if(offers, [&](const Offer& offer) { return offer.color != own.color; });
    std::ranges::stable_sort(offers, {}, [](const Offer& offer) { return std::pair(offer.side, offer.key); });
    return offers;
}

std::vector<Member> members_of(const std::vector<Offer>& offers) {
    std::vector<Member> members(offers.size());
    std::ranges::transform(offers, members.begin(), &Offer::member);
    return members;
}

// The ranks in `comm` of a group's members.
std::vector<int> ranks_in(const Comm& comm, MPI_Group group) {
    std::vector<int> ranks = positions(peers_of(group), peers_of(comm.local()));
    if (std::ranges::contains(ranks, MPI_UNDEFINED))
        fail(MPI_ERR_GROUP, "the group has members that are not in the communicator");
    return ranks;
}

int lowest_peer_on_this_host() {
    int peer = 0;
    while (peer < world.rank && !is_on_this_host(peer)) ++peer;
    return peer;
}

} // namespace

MPI_Comm split(const Comm& parent, int color, int key) {
    const int side = parent.sides && !parent.sides->is_first;
    const std::vector<Offer> offers =
        agree(Team::of_both_sides(parent, Collective::split), {color, key, side, new_member()});
    if (color == MPI_UNDEFINED) return MPI_COMM_NULL;
    if (!parent.sides) return create_communicator(parent, members_of(offers));
    const auto boundary = std::ranges::count(offers, 0, &Offer::side);
    if (boundary == 0 || boundary == std::ssize(offers)) return MPI_COMM_NULL;
    return create_communicator(parent,
                               Sides{members_of(offers), static_cast<std::size_t>(boundary), side == 0});
}

MPI_FUNCTION(Comm_split, MPI_Comm comm, int color, int key, MPI_Comm* result) {
    if (color != MPI_UNDEFINED) not_negative(color, "the color", MPI_ERR_ARG);
    required(result, "newcomm");
    *result = split(communicator(comm), color, key);
}

MPI_FUNCTION(Comm_dup, MPI_Comm comm, MPI_Comm* result) {
    const Comm& original = communicator(comm);
    do_Comm_split(comm, 0, 0, result);
    Comm& copy = communicator(*result);
    copy.grid = original.grid;
    try {
        original.labels.copy_attributes(comm, copy.labels);
    } catch (const Failure&) {
        destroy_communicator(std::exchange(*result, MPI_COMM_NULL));
        throw;
    }
}

MPI_FUNCTION(Comm_dup_with_info, MPI_Comm comm, MPI_Info, MPI_Comm* result) { do_Comm_dup(comm, result); }

// The standard lets the hardware-guided kinds give MPI_COMM_NULL.
MPI_FUNCTION(Comm_split_type, MPI_Comm comm, int kind, int key, MPI_Info, MPI_Comm* result) {
    if (kind != MPI_UNDEFINED && (kind < MPI_COMM_TYPE_SHARED || kind > MPI_COMM_TYPE_RESOURCE_GUIDED))
        fail(MPI_ERR_ARG, "{} is not one of the MPI_COMM_TYPE_ kinds", kind);
    do_Comm_split(comm, kind == MPI_COMM_TYPE_SHARED ? lowest_peer_on_this_host() : MPI_UNDEFINED, key,
                  result);
}

// The ranks of an intracommunicator may pass different, disjoint groups: the first member names each.
MPI_FUNCTION(Comm_create, MPI_Comm comm, MPI_Group group, MPI_Comm* result) {
    const Comm& parent = communicator(comm);
    const std::vector<int> ranks = ranks_in(parent, group);
    const int rank = rank_among(peers_of(group));
    do_Comm_split(comm, rank == MPI_UNDEFINED ? rank : parent.sides ? 0 : ranks[0], rank, result);
}

MPI_FUNCTION(Comm_create_group, MPI_Comm comm, MPI_Group group, int tag, MPI_Comm* result) {
    const Comm& parent = communicator(comm);
    not_negative(tag, "the tag", MPI_ERR_TAG);
    std::vector<Member> members;
    for (const int rank : ranks_in(parent, group)) members.push_back(parent.local()[rank]);
    const int rank = rank_among(peers_of(group));
    required(result, "newcomm") = MPI_COMM_NULL;
    if (rank != MPI_UNDEFINED)
        *result = create_communicator(parent, collect(Team(members, rank, tag), new_member()));
}

MPI_FUNCTION(Intercomm_create, MPI_Comm comm, int leader, MPI_Comm bridge_handle, int other_leader, int tag,
             MPI_Comm* result) {
    const Comm& parent = communicator(comm);
    const Team team(parent, Collective::split);
    parent.valid(leader, "local leader");
    required(result, "newintercomm");
    std::vector<Member> local = collect(team, new_member());
    std::size_t local_size = local.size();
    std::size_t remote_size = 0;
    std::vector<Member> remote;
    if (team.rank == leader) {
        const Comm& bridge = communicator(bridge_handle);
        const Destination to = destination(bridge, bridge.valid(other_leader, "remote leader"), tag);
        const Source from = source(bridge, other_leader, tag);
        exchange(bytes_of(&local_size), to, bytes_of(&remote_size), from);
        remote.resize(remote_size);
        exchange(bytes_of(local.data(), local_size), to, bytes_of(remote.data(), remote_size), from);
    }
    broadcast(team, bytes_of(&remote_size), leader);
    remote.resize(remote_size);
    broadcast(team, bytes_of(remote.data(), remote_size), leader);

    const std::vector<int> shared = positions(peers_of(remote), peers_of(local));
    if (std::ranges::count(shared, MPI_UNDEFINED) < std::ssize(shared))
        fail(MPI_ERR_COMM, "the two groups have members in common");
    const bool is_first = local[0].peer < remote[0].peer;
    if (!is_first) local.swap(remote);
    const std::size_t boundary = local.size();
    local.append_range(remote);
    *result = create_communicator(parent, Sides{std::move(local), boundary, is_first});
}

MPI_FUNCTION(Intercomm_merge, MPI_Comm comm, int high, MPI_Comm* result) {
    const Comm& parent = intercommunicator(comm);
    required(result, "newintracomm");
    const Team team = Team::of_both_sides(parent, Collective::split);
    *result = create_communicator(parent, members_of(agree(team, {0, high != 0, 0, new_member()})));
}

} // namespace tern::mpi
