#include "mpi/comm.hpp"

#include "mpi/buffered.hpp"
#include "mpi/entry.hpp"

#include <boost/icl/interval_map.hpp>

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
std::mutex mutex; // guards the next two
std::map<Context, Comm> created;

// Requests outlive their communicators. Neighbours with one handler merge, so this stays small.
boost::icl::interval_map<std::uint64_t, std::uintptr_t> handlers_of_freed;

// The predefined communicators are not usable until MPI_Init.
[[maybe_unused]] const bool closed_at_first = (close_communicators(), true);

void open(Comm& comm, std::vector<Member> members, std::optional<Sides> sides = {}) {
    comm.size = static_cast<int>(members.size());
    comm.members = std::move(members);
    comm.sides = std::move(sides);
    comm.rank = rank_among(peers_of(comm.local()));
    comm.context = comm.local()[comm.rank].context;
    comm.set_live(true);
}

MPI_Comm create(const Comm& parent, std::vector<Member> members, std::optional<Sides> sides) {
    const Context context =
        std::ranges::find(sides ? sides->all : members, world.rank, &Member::peer)->context;
    const std::lock_guard lock(mutex);
    Comm& comm = created[context];
    open(comm, std::move(members), std::move(sides));
    comm.error_handler = parent.error_handler.load();
    return comm.handle();
}

void create_group(std::span<const Member> members, MPI_Group* group) {
    required(group, "group");
    *group = make_group(peers_of(members));
}

} // namespace

Peers peers_of(std::span<const Member> members) {
    Peers peers(members.size());
    std::ranges::transform(members, peers.begin(), &Member::peer);
    return peers;
}

void refuse_communicator(MPI_Comm handle) {
    require_running();
    fail(MPI_ERR_COMM, "the communicator is {}",
         handle == MPI_COMM_NULL ? "MPI_COMM_NULL" : "not valid: it was freed, or never made");
}

const Comm& intercommunicator(MPI_Comm handle) {
    const Comm& comm = communicator(handle);
    if (!comm.sides) fail(MPI_ERR_COMM, "the communicator is not an intercommunicator");
    return comm;
}

void blame(Failure& failure, Context context) {
    const std::lock_guard lock(mutex);
    failure.comm = context == world_context ? MPI_COMM_WORLD : MPI_COMM_SELF;
    failure.handler = reinterpret_cast<MPI_Errhandler>(handlers_of_freed(context));
    if (const auto found = created.find(context); found != created.end())
        failure.comm = found->second.handle();
}

void open_communicators() {
    std::vector<Member> everyone(tern_size(endpoint));
    for (int peer = 0; Member& member : everyone) member = {peer++, world_context};
    world.rank = tern_rank(endpoint);
    open(world, std::move(everyone));
    open(self, {{world.rank, self_context}});
    world.labels.name = "MPI_COMM_WORLD";
    self.labels.name = "MPI_COMM_SELF";
}

void close_communicators() {
    const auto close = [](Comm& comm) {
        comm.set_live(false);
        comm.board.reset();
    };
    close(world);
    close(self);
    for (auto& [context, comm] : created) close(comm);
}

Member new_member() {
    const std::uint64_t context = next_context.fetch_add(2);
    if (context > UINT32_MAX) fail(MPI_ERR_OTHER, "a process can create at most 2^31 communicators");
    return {world.rank, static_cast<Context>(context)};
}

MPI_Comm create_communicator(const Comm& parent, std::vector<Member> members) {
    return create(parent, std::move(members), {});
}

MPI_Comm create_communicator(const Comm& parent, Sides sides) {
    const std::span<const Member> remote = sides.group(!sides.is_first);
    std::vector<Member> members(remote.begin(), remote.end());
    return create(parent, std::move(members), std::move(sides));
}

// Requests keep what they need of a communicator, so it can go at once.
void destroy_communicator(MPI_Comm handle) {
    Comm& comm = communicator(handle);
    if (is_predefined(handle)) fail(MPI_ERR_COMM, "a predefined communicator cannot be freed");
    comm.labels.delete_attributes(handle);
    drop_attached_buffer(comm.context);
    const std::lock_guard lock(mutex);
    const std::uint64_t first = comm.context;
    handlers_of_freed.set({boost::icl::interval<std::uint64_t>::right_open(first, first + 2),
                           number(comm.error_handler.load())});
    created.erase(Context{comm.context});
}

MPI_FUNCTION(Comm_size, MPI_Comm comm, int* size) {
    required(size, "size") = static_cast<int>(communicator(comm).local().size());
}

MPI_FUNCTION(Comm_rank, MPI_Comm comm, int* rank) { required(rank, "rank") = communicator(comm).rank; }

MPI_FUNCTION(Comm_group, MPI_Comm comm, MPI_Group* group) { create_group(communicator(comm).local(), group); }

MPI_FUNCTION(Comm_test_inter, MPI_Comm comm, int* flag) {
    required(flag, "flag") = communicator(comm).sides.has_value();
}

MPI_FUNCTION(Comm_remote_size, MPI_Comm comm, int* size) {
    required(size, "size") = intercommunicator(comm).size;
}

MPI_FUNCTION(Comm_remote_group, MPI_Comm comm, MPI_Group* group) {
    create_group(intercommunicator(comm).members, group);
}

MPI_FUNCTION(Comm_get_parent, MPI_Comm* parent) { required(parent, "parent") = MPI_COMM_NULL; }

MPI_FUNCTION(Comm_compare, MPI_Comm first, MPI_Comm second, int* result) {
    const Comm& one = communicator(first);
    const Comm& other = communicator(second);
    const int groups = std::max(compare(peers_of(one.local()), peers_of(other.local())),
                                compare(peers_of(one.members), peers_of(other.members)));
    required(result, "result") = groups == MPI_IDENT && first != second ? MPI_CONGRUENT : groups;
}

MPI_FUNCTION(Comm_free, MPI_Comm* handle) {
    required(handle, "comm");
    try {
        destroy_communicator(*handle);
    } catch (Failure& failure) {
        failure.comm = *handle;
        throw;
    }
    *handle = MPI_COMM_NULL;
}

} // namespace tern::mpi
