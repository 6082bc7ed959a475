#include "mpi/comm.hpp"

#include "mpi/buffered.hpp"
#include "mpi/collective.hpp"
#include "mpi/entry.hpp"

#include <algorithm>
#include <map>
#include <mutex>

namespace tern::mpi {

Comm world;
Comm self;

namespace {

constexpr Context world_context = 0;
constexpr Context self_context = 2;

std::atomic<std::uint64_t> next_context = 4;
std::mutex mutex; // guards `created`
std::map<Context, Comm> created;

// The predefined communicators are not usable until MPI_Init.
[[maybe_unused]] const bool closed_at_first = (close_communicators(), true);

void open(Comm& comm, std::vector<Member> members, int rank) {
    comm.size = static_cast<int>(members.size());
    comm.rank = rank;
    comm.context = members[rank].context;
    comm.members = std::move(members);
    comm.set_live(true);
}

void destroy(const Comm& comm) {
    const std::lock_guard lock(mutex);
    created.erase(Context{comm.context});
}

// Collective over `team`, which is `parent` or a part of it.
MPI_Comm split(Team team, const Comm& parent, int color, int key) {
    struct Offer {
        int color;
        int key;
        Member member;
    };
    const std::uint64_t context = next_context.fetch_add(2);
    if (context > UINT32_MAX) fail(MPI_ERR_OTHER, "a process can create at most 2^31 communicators");
    std::vector<Offer> offers(team.size);
    offers[team.rank] = {color, key, {world.rank, static_cast<Context>(context)}};
    allgather(team, Blocks(reinterpret_cast<std::byte*>(offers.data()), sizeof(Offer)));
    if (color == MPI_UNDEFINED) return MPI_COMM_NULL;

    std::erase_if(offers, [&](const Offer& offer) { return offer.color != color; });
    std::ranges::stable_sort(offers, {}, &Offer::key);
    std::vector<Member> members(offers.size());
    std::ranges::transform(offers, members.begin(), &Offer::member);
    const auto rank = std::ranges::find(members, world.rank, &Member::peer) - members.begin();

    const std::lock_guard lock(mutex);
    Comm& comm = created[static_cast<Context>(context)];
    open(comm, std::move(members), static_cast<int>(rank));
    comm.error_handler = parent.error_handler.load();
    return comm.handle();
}

// The ranks in `comm` of a group's members.
std::vector<int> ranks_in(const Comm& comm, MPI_Group group) {
    std::vector<int> ranks = positions(peers_of(group), comm.peers());
    if (std::ranges::count(ranks, MPI_UNDEFINED) > 0)
        fail(MPI_ERR_GROUP, "the group has members that are not in the communicator");
    return ranks;
}

int first_on_this_host(const Comm& comm) {
    for (int rank = 0; rank < comm.rank; ++rank) {
        tern_peer_info_t info;
        check(tern_get_peer_info(endpoint, comm.members[rank].peer, &info));
        if (info.same_host) return rank;
    }
    return comm.rank;
}

} // namespace

Peers Comm::peers() const {
    Peers peers(members.size());
    std::ranges::transform(members, peers.begin(), &Member::peer);
    return peers;
}

void refuse_communicator(MPI_Comm handle) {
    require_running();
    fail(MPI_ERR_COMM, "the communicator is {}",
         handle == MPI_COMM_NULL ? "MPI_COMM_NULL" : "not valid: it was freed, or never made");
}

MPI_Comm communicator_of(Context context) {
    if (context == world_context) return MPI_COMM_WORLD;
    const std::lock_guard lock(mutex);
    const auto found = created.find(context);
    return found != created.end() ? found->second.handle() : MPI_COMM_SELF;
}

void open_communicators() {
    std::vector<Member> everyone(tern_size(endpoint));
    for (int peer = 0; Member & member : everyone) member = {peer++, world_context};
    open(world, std::move(everyone), tern_rank(endpoint));
    open(self, {{world.rank, self_context}}, 0);
    world.labels.name = "MPI_COMM_WORLD";
    self.labels.name = "MPI_COMM_SELF";
}

void close_communicators() {
    world.set_live(false);
    self.set_live(false);
    for (auto& [context, comm] : created) comm.set_live(false);
}

MPI_Comm split(const Comm& parent, int color, int key) {
    return split(Team(parent, Collective::split), parent, color, key);
}

MPI_FUNCTION(Comm_size, MPI_Comm comm, int* size) { required(size, "size") = communicator(comm).size; }

MPI_FUNCTION(Comm_rank, MPI_Comm comm, int* rank) { required(rank, "rank") = communicator(comm).rank; }

MPI_FUNCTION(Comm_group, MPI_Comm comm, MPI_Group* group) {
    required(group, "group");
    *group = make_group(communicator(comm).peers());
}

MPI_FUNCTION(Comm_compare, MPI_Comm first, MPI_Comm second, int* result) {
    const int groups = compare(communicator(first).peers(), communicator(second).peers());
    required(result, "result") = groups == MPI_IDENT && first != second ? MPI_CONGRUENT : groups;
}

MPI_FUNCTION(Comm_test_inter, MPI_Comm comm, int* flag) {
    communicator(comm);
    required(flag, "flag") = false;
}

MPI_FUNCTION(Comm_get_parent, MPI_Comm* parent) { required(parent, "parent") = MPI_COMM_NULL; }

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
        copy.labels.delete_attributes(std::exchange(*result, MPI_COMM_NULL));
        destroy(copy);
        throw;
    }
}

MPI_FUNCTION(Comm_dup_with_info, MPI_Comm comm, MPI_Info, MPI_Comm* result) { do_Comm_dup(comm, result); }

// The standard lets the hardware-guided kinds give MPI_COMM_NULL.
MPI_FUNCTION(Comm_split_type, MPI_Comm comm, int kind, int key, MPI_Info, MPI_Comm* result) {
    if (kind != MPI_UNDEFINED && (kind < MPI_COMM_TYPE_SHARED || kind > MPI_COMM_TYPE_RESOURCE_GUIDED))
        fail(MPI_ERR_ARG, "{} is not one of the MPI_COMM_TYPE_ kinds", kind);
    const int color = kind == MPI_COMM_TYPE_SHARED ? first_on_this_host(communicator(comm)) : MPI_UNDEFINED;
    do_Comm_split(comm, color, key, result);
}

// Ranks may pass different, disjoint groups: the first member names each.
MPI_FUNCTION(Comm_create, MPI_Comm comm, MPI_Group group, MPI_Comm* result) {
    const std::vector<int> ranks = ranks_in(communicator(comm), group);
    const int rank = rank_among(peers_of(group));
    do_Comm_split(comm, rank == MPI_UNDEFINED ? MPI_UNDEFINED : ranks[0], rank, result);
}

MPI_FUNCTION(Comm_create_group, MPI_Comm comm, MPI_Group group, int tag, MPI_Comm* result) {
    const Comm& parent = communicator(comm);
    not_negative(tag, "the tag", MPI_ERR_TAG);
    std::vector<Member> members;
    for (const int rank : ranks_in(parent, group)) members.push_back(parent.members[rank]);
    const int rank = rank_among(peers_of(group));
    required(result, "newcomm") = MPI_COMM_NULL;
    if (rank != MPI_UNDEFINED) *result = split(Team(members, rank, tag), parent, 0, 0);
}

// Requests keep what they need of a communicator, so it can go at once.
MPI_FUNCTION(Comm_free, MPI_Comm* handle) {
    Comm& comm = communicator(required(handle, "comm"));
    if (is_predefined(*handle))
        throw Failure{MPI_ERR_COMM, "a predefined communicator cannot be freed", *handle};
    try {
        comm.labels.delete_attributes(*handle);
    } catch (Failure& failure) {
        failure.comm = *handle;
        throw;
    }
    drop_attached_buffer(comm.context);
    destroy(comm);
    *handle = MPI_COMM_NULL;
}

} // namespace tern::mpi
