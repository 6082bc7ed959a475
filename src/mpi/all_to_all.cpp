// The collectives in which every rank hears from every other.
#include "mpi/board.hpp"
#include "mpi/collective.hpp"
#include "mpi/entry.hpp"

#include <bit>

namespace tern::mpi {
namespace {

// Up to this many bytes in all, a crowded team's allgather goes through a tree.
constexpr std::size_t tree_allgather_max = 32 << 10;

// The board pays from this many bytes for each rank, and at any length among this many crowded ranks.
constexpr std::size_t board_block_min = 2 << 10;
constexpr int board_crowd_min = 8;

Board* board_for(const Comm& comm, const Team& team, std::size_t each) {
    const bool pays = each >= board_block_min || (each > 0 && team.crowded && team.size >= board_crowd_min);
    return pays && team.size > 1 ? Board::of(comm, team) : nullptr;
}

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

void allgather_for_program(const Comm& comm, const Team& team, const Blocks& blocks) {
    const std::size_t mean = blocks.range(0, team.size).bytes / team.size;
    if (Board* board = team.size > 2 ? board_for(comm, team, mean) : nullptr)
        return board->allgather(team, blocks);
    allgather(team, blocks);
}

} // namespace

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

MPI_FUNCTION(Barrier, MPI_Comm comm) { Team::of_both_sides(communicator(comm), Collective::barrier).meet(); }

MPI_SIZED_FUNCTION(Allgather, const void* out, MPI_Count out_count, MPI_Datatype out_type, void* in,
                   MPI_Count in_count, MPI_Datatype in_type, MPI_Comm comm) {
    const Team team(communicator(comm), Collective::allgather);
    const Buffer place = equal_parts(in, in_count, in_type)(team.rank);
    Image image(buffer(in, product(in_count, team.size), in_type));
    const Blocks blocks(image.data(), place.bytes);
    copy(own_part(out, out_count, out_type, place), blocks.range(team.rank));
    allgather_for_program(communicator(comm), team, blocks);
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
    allgather_for_program(communicator(comm), team, blocks);
    for (int rank = 0; !is_one_piece && rank < team.size; ++rank) copy(blocks.range(rank), part(rank));
}

MPI_SIZED_FUNCTION(Alltoall, const void* out, MPI_Count out_count, MPI_Datatype out_type, void* in,
                   MPI_Count in_count, MPI_Datatype in_type, MPI_Comm comm) {
    const Team team(communicator(comm), Collective::alltoall);
    const bool in_place = out == MPI_IN_PLACE;
    const auto to = equal_parts(in, in_count, in_type);
    const auto from = in_place ? to : equal_parts(out, out_count, out_type);
    const std::size_t each = to(0).bytes;
    if (from(0).bytes != each)
        fail(MPI_ERR_TRUNCATE, "each rank is sent {} bytes, but expects {}", from(0).bytes, each);

    if (Board* board = board_for(communicator(comm), team, each)) {
        Image result(buffer(in, product(in_count, team.size), in_type));
        Image input(in_place ? Buffer{} : buffer(out, product(out_count, team.size), out_type));
        board->alltoall(team, {(in_place ? result : input).load().data(), each}, {result.data(), each});
        result.store();
    } else if (team.size == 2 && each > 0 && !in_place) {
        const int other = 1 - team.rank;
        team.exchange(from(other), other, to(other), other);
        copy(from(team.rank), to(team.rank));
    } else if (is_bundled(team, each)) {
        alltoall_bundled(team, from, to, each);
    } else {
        alltoall_directly(team, from, to, Copy{in_place});
    }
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
