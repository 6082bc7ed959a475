// The collectives that only move data.
#include "mpi/collective.hpp"

#include "mpi/entry.hpp"

#include <unistd.h>

#include <bit>

namespace tern::mpi {
namespace {

// Up to this many bytes for each rank, it pays to pass blocks on in bundles, if there are this many ranks.
constexpr std::size_t bundled_block_max = 256;
constexpr int bundled_ranks_min = 24;

// From this many bytes for each rank, a broadcast goes in blocks.
constexpr std::size_t long_broadcast_min = 64 << 10;

// Up to this many bytes in all, a crowded team's allgather goes through a tree.
constexpr std::size_t tree_allgather_max = 32 << 10;

bool ranks_outnumber_cores() {
    long spare_cores = sysconf(_SC_NPROCESSORS_ONLN);
    if (world.size <= spare_cores) return false;
    for (int peer = 0; peer < world.size && spare_cores >= 0; ++peer) spare_cores -= is_on_this_host(peer);
    return spare_cores < 0;
}

bool is_bundled(const Team& team, std::size_t each) {
    return each <= bundled_block_max && team.size >= bundled_ranks_min;
}

// These three give a function from a rank to its part of a buffer.
auto equal_parts(const void* address, MPI_Count count, MPI_Datatype handle) {
    const TypeMap& type = committed(handle);
    buffer(address, count, type);
    return [address, count, &type](int rank) {
        return buffer(displaced(address, rank * count * type.extent()), count, type);
    };
}

auto varying_parts(const void* address, const auto* counts, const auto* displacements, MPI_Datatype handle) {
    const TypeMap& type = committed(handle);
    required(counts, "the counts");
    required(displacements, "the displacements");
    return [=, &type](int rank) {
        buffer(address, counts[rank], type);
        return buffer(displaced(address, product(displacements[rank], type.extent())), counts[rank], type);
    };
}

auto typed_parts(const void* address, const auto* counts, const auto* offsets, const MPI_Datatype* types) {
    required(counts, "the counts");
    required(offsets, "the displacements");
    required(types, "the types");
    return [=](int rank) { return buffer(displaced(address, offsets[rank]), counts[rank], types[rank]); };
}

// A rank's own data, which may be in place in the buffer that holds everyone's.
Buffer own_part(const void* address, MPI_Count count, MPI_Datatype type, const Buffer& in_place) {
    return address == MPI_IN_PLACE ? in_place : buffer(address, count, type);
}

// ---- One to all, and all to one ----

// The root gives each other rank a block, and they pass the blocks round a ring.
void broadcast_long(const Team& team, const Buffer& data, int root) {
    const int others = team.size - 1;
    const Blocks blocks(data.data, (data.bytes + others - 1) / others, data.bytes);
    const auto rank_at = [&](int place) { return team.after(root, 1 + (place + others) % others); };
    if (team.rank == root) {
        Batch batch(team);
        for (int place = 0; place < others; ++place) batch.send(blocks.range(place), rank_at(place));
        return batch.wait();
    }
    const int place = team.after(team.rank, -root) - 1;
    team.receive(blocks.range(place), root);
    for (int step = 1, held = place; step < others; ++step) {
        const int wanted = (held + others - 1) % others;
        team.exchange(blocks.range(held), rank_at(place + 1), blocks.range(wanted), rank_at(place - 1));
        held = wanted;
    }
}

void gather_directly(const Team& team, const Buffer& own, auto part) {
    Batch batch(team);
    for (int rank = 0; rank < team.size; ++rank)
        if (rank != team.rank) batch.receive(part(rank), rank);
    copy(own, part(team.rank));
    batch.wait();
}

void scatter_directly(const Team& team, auto part, const Buffer& own) {
    Batch batch(team);
    for (int step = 1; step < team.size; ++step)
        batch.send(part(team.after(team.rank, step)), team.after(team.rank, step));
    copy(part(team.rank), own);
    batch.wait();
}

// The blocks of this rank's subtree, its own first.
class Bundle {
public:
    Bundle(const Team& team, int root, std::size_t each)
        : team_(team), tree_(team, root, team.radix(each)), room_(tree_.size() * each),
          blocks_(room_.data(), each) {}

    [[nodiscard]] Buffer of(int rank) const { return blocks_.range(team_.after(rank, -team_.rank)); }

    void gather() const {
        tree_.children_in_order([&](int child, MPI_Count first, MPI_Count count) {
            team_.receive(blocks_.range(first, count), child);
        });
        if (!tree_.is_root()) team_.send(blocks_.range(0, tree_.size()), tree_.parent());
    }

    void scatter() const {
        if (!tree_.is_root()) team_.receive(blocks_.range(0, tree_.size()), tree_.parent());
        tree_.largest_children_first([&](int child, MPI_Count first, MPI_Count count) {
            team_.send(blocks_.range(first, count), child);
        });
    }

private:
    const Team& team_;
    Tree tree_;
    Bytes room_;
    Blocks blocks_;
};

// ---- All to all ----

// Calls visit(buffer) for the one or two pieces of a range of blocks that may wrap around.
void around(const Team& team, const Blocks& blocks, int first, MPI_Count count, auto visit) {
    const MPI_Count before_end = std::min<MPI_Count>(count, team.size - first);
    visit(blocks.range(first, before_end));
    visit(blocks.range(0, count - before_end));
}

void allgather_through_tree(const Team& team, const Blocks& blocks) {
    const Tree tree(team, 0, team.radix(0));
    Batch batch(team);
    tree.children_in_order(
        [&](int child, MPI_Count, MPI_Count count) { batch.receive(blocks.range(child, count), child); });
    batch.wait();
    if (!tree.is_root()) batch.send(blocks.range(team.rank, tree.size()), tree.parent());
    batch.wait();
    broadcast(team, blocks.range(0, team.size), 0);
}

void alltoall_directly(const Team& team, auto out, auto in, Copy copies) {
    // Sends go first: they are on their way sooner, and in place they must be copied before anything lands.
    Batch batch(team);
    for (int step = 1; step < team.size; ++step)
        batch.send(out(team.after(team.rank, step)), team.after(team.rank, step), copies);
    for (int step = 1; step < team.size; ++step)
        batch.receive(in(team.after(team.rank, -step)), team.after(team.rank, -step));
    copy(out(team.rank), in(team.rank));
    batch.wait();
}

// Bruck's algorithm: a block that must go a distance makes one hop for each bit that is set in it.
void alltoall_bundled(const Team& team, auto out, auto in, std::size_t each) {
    Bytes room(2 * each * team.size);
    const Blocks slots(room.data(), each); // one for each distance, then a bundle to send and one to receive
    for (int distance = 0; distance < team.size; ++distance)
        copy(out(team.after(team.rank, distance)), slots.range(distance));
    for (MPI_Count hop = 1; hop < team.size; hop *= 2) {
        MPI_Count count = 0;
        for (MPI_Count distance = hop; distance < team.size; distance = (distance + 1) | hop)
            copy(slots.range(distance), slots.range(team.size + count++));
        team.exchange(slots.range(team.size, count), team.after(team.rank, hop),
                      slots.range(team.size + count, count), team.after(team.rank, -hop));
        for (MPI_Count distance = hop; distance < team.size; distance = (distance + 1) | hop)
            copy(slots.range(team.size + count++), slots.range(distance));
    }
    for (int distance = 0; distance < team.size; ++distance)
        copy(slots.range(distance), in(team.after(team.rank, -distance)));
}

} // namespace

bool Team::any(bool flag) const {
    const Tree tree(*this, 0, radix(1));
    std::byte result{flag};
    tree.children_in_order([&](int child, MPI_Count, MPI_Count) {
        std::byte theirs{};
        receive({&theirs, 1}, child);
        result |= theirs;
    });
    if (!tree.is_root()) send({&result, 1}, tree.parent());
    broadcast(*this, {&result, 1}, 0);
    return result != std::byte{};
}

bool Team::find_crowding() const {
    static const bool here = ranks_outnumber_cores();
    return any(here);
}

void Batch::keep(Transfer transfer) {
    if (!transfer.request()) return;
    if (transfers_.empty()) transfers_.reserve(8);
    transfers_.push_back(std::move(transfer));
}

void Batch::send(const Buffer& data, int rank, Copy copy) {
    if (data.bytes > 0) keep({data, team_.to(rank), copy});
}

void Batch::receive(const Buffer& data, int rank) {
    if (data.bytes > 0) keep({data, team_.from(rank)});
}

void Batch::wait() {
    if (transfers_.empty()) flush_sends();
    for (Transfer& transfer : transfers_) transfer.poll(TERN_FOREVER);
    for (const Transfer& transfer : transfers_) conclude(transfer.outcome(), MPI_STATUS_IGNORE);
}

void broadcast(const Team& team, const Buffer& data, int root) {
    if (data.bytes == 0) return;
    if (!team.crowded && team.size > 4 && data.bytes / team.size >= long_broadcast_min)
        return broadcast_long(team, data, root);
    const Tree tree(team, root, team.radix(data.bytes));
    if (!tree.is_root()) team.receive(data, tree.parent());
    Batch batch(team);
    tree.largest_children_first([&](int child, MPI_Count, MPI_Count) { batch.send(data, child); });
    batch.wait();
}

// What each rank has doubles at every step, so this is best both in steps and in bytes.
void allgather(const Team& team, const Blocks& blocks) {
    if (team.crowded && blocks.range(0, team.size).bytes <= tree_allgather_max)
        return allgather_through_tree(team, blocks);
    for (MPI_Count have = 1; have < team.size; have *= 2) {
        if (std::has_single_bit(unsigned(team.size))) {
            const MPI_Count partner = team.rank ^ have;
            team.exchange(blocks.range(team.rank & -have, have), partner, blocks.range(partner & -have, have),
                          partner);
            continue;
        }
        const MPI_Count count = std::min(have, team.size - have);
        const int next = team.after(team.rank, have);
        Batch batch(team);
        around(team, blocks, team.rank, count,
               [&](const Buffer& piece) { batch.send(piece, team.after(team.rank, -have)); });
        around(team, blocks, next, count, [&](const Buffer& piece) { batch.receive(piece, next); });
        batch.wait();
    }
}

MPI_FUNCTION(Barrier, MPI_Comm comm) {
    const Team team = Team::of_both_sides(communicator(comm), Collective::barrier);
    if (team.crowded) return void(team.any(false));
    for (MPI_Count distance = 1; distance < team.size; distance *= 2)
        team.exchange({}, team.after(team.rank, distance), {}, team.after(team.rank, -distance));
}

MPI_SIZED_FUNCTION(Bcast, void* address, MPI_Count count, MPI_Datatype type, int root, MPI_Comm comm) {
    const Team team(communicator(comm), Collective::broadcast);
    const bool is_root = team.rank == communicator(comm).valid(root, "root", MPI_ERR_ROOT);
    Image image(buffer(address, count, type));
    if (is_root) image.load();
    broadcast(team, image.whole(), root);
    if (!is_root) image.store();
}

MPI_SIZED_FUNCTION(Gather, const void* out, MPI_Count out_count, MPI_Datatype out_type, void* in,
                   MPI_Count in_count, MPI_Datatype in_type, int root, MPI_Comm comm) {
    const Team team(communicator(comm), Collective::gather);
    if (team.rank != communicator(comm).valid(root, "root", MPI_ERR_ROOT)) {
        const Buffer own = buffer(out, out_count, out_type);
        if (own.bytes == 0) return;
        if (!is_bundled(team, own.bytes)) return team.send(own, root);
        const Bundle bundle(team, root, own.bytes);
        copy(own, bundle.of(team.rank));
        return bundle.gather();
    }
    const auto part = equal_parts(in, in_count, in_type);
    const Buffer own = own_part(out, out_count, out_type, part(root));
    if (own.bytes == 0 || !is_bundled(team, part(root).bytes)) return gather_directly(team, own, part);
    const Bundle bundle(team, root, part(root).bytes);
    copy(own, bundle.of(root));
    bundle.gather();
    for (int rank = 0; rank < team.size; ++rank) copy(bundle.of(rank), part(rank));
}

MPI_SIZED_FUNCTION(Scatter, const void* out, MPI_Count out_count, MPI_Datatype out_type, void* in,
                   MPI_Count in_count, MPI_Datatype in_type, int root, MPI_Comm comm) {
    const Team team(communicator(comm), Collective::scatter);
    if (team.rank != communicator(comm).valid(root, "root", MPI_ERR_ROOT)) {
        const Buffer own = buffer(in, in_count, in_type);
        if (own.bytes == 0) return;
        if (!is_bundled(team, own.bytes)) return team.receive(own, root);
        const Bundle bundle(team, root, own.bytes);
        bundle.scatter();
        return copy(bundle.of(team.rank), own);
    }
    const auto part = equal_parts(out, out_count, out_type);
    const Buffer own = own_part(in, in_count, in_type, part(root));
    if (own.bytes == 0 || !is_bundled(team, part(root).bytes)) return scatter_directly(team, part, own);
    const Bundle bundle(team, root, part(root).bytes);
    for (int rank = 0; rank < team.size; ++rank) copy(part(rank), bundle.of(rank));
    bundle.scatter();
    copy(part(root), own);
}

MPI_SIZED_FUNCTION(Gatherv, const void* out, MPI_Count out_count, MPI_Datatype out_type, void* in,
                   const auto* counts, const auto* displacements, MPI_Datatype in_type, int root,
                   MPI_Comm comm) {
    const Team team(communicator(comm), Collective::gather);
    if (team.rank == communicator(comm).valid(root, "root", MPI_ERR_ROOT)) {
        const auto part = varying_parts(in, counts, displacements, in_type);
        gather_directly(team, own_part(out, out_count, out_type, part(root)), part);
    } else if (const Buffer own = buffer(out, out_count, out_type); own.bytes > 0) {
        team.send(own, root);
    }
}

MPI_SIZED_FUNCTION(Scatterv, const void* out, const auto* counts, const auto* displacements,
                   MPI_Datatype out_type, void* in, MPI_Count in_count, MPI_Datatype in_type, int root,
                   MPI_Comm comm) {
    const Team team(communicator(comm), Collective::scatter);
    if (team.rank == communicator(comm).valid(root, "root", MPI_ERR_ROOT)) {
        const auto part = varying_parts(out, counts, displacements, out_type);
        scatter_directly(team, part, own_part(in, in_count, in_type, part(root)));
    } else if (const Buffer own = buffer(in, in_count, in_type); own.bytes > 0) {
        team.receive(own, root);
    }
}

MPI_SIZED_FUNCTION(Allgather, const void* out, MPI_Count out_count, MPI_Datatype out_type, void* in,
                   MPI_Count in_count, MPI_Datatype in_type, MPI_Comm comm) {
    const Team team(communicator(comm), Collective::allgather);
    const Buffer place = equal_parts(in, in_count, in_type)(team.rank);
    Image image(buffer(in, product(in_count, team.size), in_type));
    const Blocks blocks(image.data(), place.bytes);
    copy(own_part(out, out_count, out_type, place), blocks.range(team.rank));
    allgather(team, blocks);
    image.store();
}

MPI_SIZED_FUNCTION(Allgatherv, const void* out, MPI_Count out_count, MPI_Datatype out_type, void* in,
                   const auto* counts, const auto* displacements, MPI_Datatype in_type, MPI_Comm comm) {
    const Team team(communicator(comm), Collective::allgather);
    const auto part = varying_parts(in, counts, displacements, in_type);
    std::vector<std::size_t> starts(team.size + 1);
    std::byte* first = nullptr;
    bool is_one_piece = true;
    for (int rank = 0; rank < team.size; ++rank) {
        const Buffer piece = part(rank);
        starts[rank + 1] = starts[rank] + piece.bytes;
        if (starts[rank] == 0) first = piece.data;
        if (piece.scattered || (piece.bytes > 0 && piece.data != first + starts[rank])) is_one_piece = false;
    }
    Bytes room(is_one_piece ? 0 : starts.back());
    const Blocks blocks(is_one_piece ? first : room.data(), starts);
    copy(own_part(out, out_count, out_type, part(team.rank)), blocks.range(team.rank));
    allgather(team, blocks);
    for (int rank = 0; !is_one_piece && rank < team.size; ++rank) copy(blocks.range(rank), part(rank));
}

MPI_SIZED_FUNCTION(Alltoall, const void* out, MPI_Count out_count, MPI_Datatype out_type, void* in,
                   MPI_Count in_count, MPI_Datatype in_type, MPI_Comm comm) {
    const Team team(communicator(comm), Collective::alltoall);
    const bool in_place = out == MPI_IN_PLACE;
    const auto to = equal_parts(in, in_count, in_type);
    const auto from = in_place ? to : equal_parts(out, out_count, out_type);
    if (is_bundled(team, to(0).bytes))
        alltoall_bundled(team, from, to, to(0).bytes);
    else
        alltoall_directly(team, from, to, Copy{in_place});
}

MPI_SIZED_FUNCTION(Alltoallv, const void* out, const auto* out_counts, const auto* out_displacements,
                   MPI_Datatype out_type, void* in, const auto* in_counts, const auto* in_displacements,
                   MPI_Datatype in_type, MPI_Comm comm) {
    const Team team(communicator(comm), Collective::alltoall);
    const bool in_place = out == MPI_IN_PLACE;
    const auto to = varying_parts(in, in_counts, in_displacements, in_type);
    alltoall_directly(team, in_place ? to : varying_parts(out, out_counts, out_displacements, out_type), to,
                      Copy{in_place});
}

MPI_SIZED_FUNCTION(Alltoallw, const void* out, const auto* out_counts, const auto* out_offsets,
                   const MPI_Datatype* out_types, void* in, const auto* in_counts, const auto* in_offsets,
                   const MPI_Datatype* in_types, MPI_Comm comm) {
    const Team team(communicator(comm), Collective::alltoall);
    const bool in_place = out == MPI_IN_PLACE;
    const auto to = typed_parts(in, in_counts, in_offsets, in_types);
    alltoall_directly(team, in_place ? to : typed_parts(out, out_counts, out_offsets, out_types), to,
                      Copy{in_place});
}

} // namespace tern::mpi
