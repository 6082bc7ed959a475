// The collectives that move data from one rank to all, or from all to one.
#include "mpi/board.hpp"
#include "mpi/collective.hpp"
#include "mpi/entry.hpp"

namespace tern::mpi {
namespace {

// From this many bytes for each rank, a broadcast goes in blocks.
constexpr std::size_t long_broadcast_min = 64 << 10;

// From this many bytes, a broadcast goes by the board.
constexpr std::size_t board_broadcast_min = 128 << 10;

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

} // namespace

void broadcast(const Team& team, const Buffer& data, int root) {
    if (data.bytes == 0) return;
    if (!team.crowded && team.size > 4 && data.bytes / team.size >= long_broadcast_min)
        return broadcast_long(team, data, root);
    const Tree tree(team, root, team.radix(data.bytes));
    if (!tree.is_root()) team.receive(data, tree.parent());
    if (tree.size() == 1) return;
    if (tree.size() == 2) return team.send(data, team.after(team.rank, 1));
    Batch batch(team);
    tree.largest_children_first([&](int child, MPI_Count, MPI_Count) { batch.send(data, child); });
    batch.wait();
}

MPI_SIZED_FUNCTION(Bcast, void* address, MPI_Count count, MPI_Datatype type, int root, MPI_Comm comm) {
    const Team team(communicator(comm), Collective::broadcast);
    const bool is_root = team.rank == communicator(comm).valid(root, "root", MPI_ERR_ROOT);
    Image image(buffer(address, count, type));
    if (is_root) image.load();
    const Buffer data = image.whole();
    const bool suits_board = team.size > 2 && data.bytes >= board_broadcast_min;
    if (Board* board = suits_board ? Board::of(communicator(comm), team) : nullptr)
        board->broadcast(team, data, root);
    else
        broadcast(team, data, root);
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

} // namespace tern::mpi
