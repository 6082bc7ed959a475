// The collectives that combine data. The order of operands depends only on the arguments and the team,
// never on timing, so results repeat from run to run, and every rank gets the same bits.
#include "mpi/board.hpp"
#include "mpi/entry.hpp"

#include <bit>

namespace tern::mpi {
namespace {

// From this many bytes, ranks share the work out instead of each combining whole arrays.
constexpr MPI_Count shared_work_min = 16 << 10;
constexpr MPI_Count crowded_shared_work_min = 32 << 10;

// From this many bytes for each rank, a predefined operation goes by the board.
constexpr MPI_Count board_share_min = 8 << 10;

// A long array is reduced a segment at a time, of this many bytes for each rank, to stay in the cache.
constexpr MPI_Count segment_bytes = 128 << 10;

// One array's reduction. `mine` is this rank's input at first, and `result` once anything has been added.
class Reduction {
public:
    Reduction(const Team& team, const Operation& operation, const void* input, void* result, MPI_Count count)
        : team_(team), operation_(operation), mine_(displaced(input, 0)), result_(displaced(result, 0)),
          all_{0, count}, corners_(static_cast<int>(std::bit_floor(unsigned(team.size)))),
          pairs_(team.size - corners_), spare_(operation, count) {}

    // Recursive doubling.
    void to_all() {
        if (join_cube()) {
            for (int bit = 1; bit < corners_; bit *= 2) trade(all_, all_, rank_at(corner() ^ bit));
            settle();
        }
        leave_cube();
    }

    void to_all_through_tree() {
        to_root(0);
        Image image(part(result_, all_));
        if (team_.rank == 0) image.load();
        broadcast(team_, image.whole(), 0);
        if (team_.rank != 0) image.store();
    }

    // Recursive halving, then doubling: Rabenseifner's algorithm.
    void to_all_sharing_work() {
        if (join_cube()) {
            halve();
            for (int bit = corners_ / 2; bit > 0; bit /= 2) {
                const int partner = corner() ^ bit;
                team_.exchange(part(result_, share(corner(), bit)), rank_at(partner),
                               part(result_, share(partner, bit)), rank_at(partner));
            }
        }
        leave_cube();
    }

    void to_root_sharing_work(int root) {
        const bool has_share = join_cube();
        if (has_share) halve();
        Batch batch(team_);
        if (team_.rank != root && has_share) batch.send(part(result_, share(corner(), corners_ / 2)), root);
        for (int other = 0; team_.rank == root && other < corners_; ++other)
            if (rank_at(other) != root)
                batch.receive(part(result_, share(other, corners_ / 2)), rank_at(other));
        batch.wait();
    }

    // Up a tree, which must start at rank 0 if the order of ranks matters.
    void to_root(int root) {
        const int top = operation_.commutes() ? root : 0;
        const Tree tree(team_, top, team_.radix(part(mine_, all_).bytes));
        tree.children_in_order([&](int child, MPI_Count, MPI_Count) { absorb(child, Side::right); });
        if (!tree.is_root()) team_.send(part(mine_, all_), tree.parent());
        if (top == root && tree.is_root())
            settle();
        else if (tree.is_root())
            team_.send(part(mine_, all_), root);
        else if (team_.rank == root)
            team_.receive(part(result_, all_), top);
    }

    // The window of ranks that `mine` covers doubles at each step. `before` gets the same, less this rank.
    void scan(std::optional<std::byte*> before) {
        for (MPI_Count distance = 1; distance < team_.size; distance *= 2) {
            team_.exchange(part(mine_, all_), team_.rank + distance, part(spare_.data(), all_),
                           team_.rank - distance);
            if (team_.rank < distance) continue;
            add(spare_.data(), Side::left, all_);
            if (before && distance == 1)
                copy(part(spare_.data(), all_), part(*before, all_));
            else if (before)
                operation_.combine(spare_.data(), *before, *before, all_.count);
        }
        if (!before) settle();
    }

private:
    enum class Side : bool { right, left };

    [[nodiscard]] Buffer part(const std::byte* array, Range range) const {
        return operation_.part(operation_.at(array, range.first), range.count);
    }

    // Where incoming operands go: straight into the result while that is still free.
    std::byte* landing(Range range) {
        return mine_ == result_ ? spare_.data() : operation_.at(result_, range.first);
    }

    void add(const std::byte* theirs, Side side, Range range) {
        const std::byte* ours = operation_.at(std::exchange(mine_, result_), range.first);
        if (side == Side::left) std::swap(ours, theirs);
        operation_.combine(ours, theirs, operation_.at(result_, range.first), range.count);
    }

    void absorb(int rank, Side side) {
        std::byte* theirs = landing(all_);
        team_.receive(part(theirs, all_), rank);
        add(theirs, side, all_);
    }

    void trade(Range given, Range kept, int rank) {
        std::byte* theirs = landing(kept);
        team_.exchange(part(mine_, given), rank, operation_.part(theirs, kept.count), rank);
        add(theirs, Side{rank < team_.rank}, kept);
    }

    void settle() { copy(part(mine_, all_), part(result_, all_)); }

    // The ranks form a hypercube. So that they fit, the first few pair up, and the odd one stands for both.
    [[nodiscard]] bool is_paired() const { return team_.rank < 2 * pairs_; }
    [[nodiscard]] int corner() const { return is_paired() ? team_.rank / 2 : team_.rank - pairs_; }
    [[nodiscard]] int rank_at(int corner) const { return corner < pairs_ ? 2 * corner + 1 : corner + pairs_; }

    bool join_cube() {
        if (!is_paired()) return true;
        if (team_.rank % 2 == 1)
            absorb(team_.rank - 1, Side::left);
        else
            team_.send(part(mine_, all_), team_.rank + 1);
        return team_.rank % 2 == 1;
    }

    void leave_cube() {
        if (!is_paired()) return;
        if (team_.rank % 2 == 1)
            team_.send(part(result_, all_), team_.rank - 1);
        else
            team_.receive(part(result_, all_), team_.rank + 1);
    }

    // What a corner is left with, after halving along each bit up to `last_bit`.
    [[nodiscard]] Range share(int corner, int last_bit) const {
        Range range = all_;
        for (int bit = 1; bit <= last_bit; bit *= 2) {
            const MPI_Count half = range.count / 2;
            range = corner & bit ? Range{range.first + half, range.count - half} : Range{range.first, half};
        }
        return range;
    }

    // Nearest neighbours first, which keeps the ranks in order.
    void halve() {
        for (int bit = 1; bit < corners_; bit *= 2)
            trade(share(corner() ^ bit, bit), share(corner(), bit), rank_at(corner() ^ bit));
    }

    const Team& team_;
    const Operation& operation_;
    const std::byte* mine_;
    std::byte* result_;
    Range all_;
    int corners_;
    int pairs_;
    Temporary spare_;
};

// Checks a reduction's buffers, and gives its input.
const void* input_of(const Operation& operation, const void* input, MPI_Count count, void* result,
                     MPI_Count result_count) {
    const bool has_data = operation.elements(result, result_count).bytes > 0;
    if (input == result && has_data && input != MPI_BOTTOM)
        fail(MPI_ERR_BUFFER, "the input and the result are the same buffer: pass MPI_IN_PLACE as the input");
    if (input == MPI_IN_PLACE) input = result;
    operation.elements(input, count);
    return input;
}

bool shares_work(const Team& team, const Operation& operation, MPI_Count count) {
    return team.size > 1 && count >= team.size &&
           count * operation.type().size >= (team.crowded ? crowded_shared_work_min : shared_work_min);
}

Board* board_for(const Comm& comm, const Team& team, const Operation& operation, MPI_Count count) {
    const bool is_long = count * operation.type().size >= board_share_min * team.size;
    return is_long && team.size > 1 && operation.is_predefined() ? Board::of(comm, team) : nullptr;
}

void for_each_segment(const Team& team, const Operation& operation, MPI_Count count, auto visit) {
    if (operation.type().size == 0) return;
    const bool is_short = count * operation.type().size <= segment_bytes;
    const MPI_Count step =
        is_short ? count : std::max<MPI_Count>(segment_bytes / operation.type().size, 1) * team.size;
    for (MPI_Count first = 0; first < count; first += step) visit(first, std::min(step, count - first));
}

[[gnu::flatten]] void allreduce(const Team& team, const Operation& operation, const void* input, void* result,
                                MPI_Count total) {
    for_each_segment(team, operation, total, [&](MPI_Count first, MPI_Count count) {
        Reduction reduction(team, operation, operation.at(input, first), operation.at(result, first), count);
        if (shares_work(team, operation, count))
            reduction.to_all_sharing_work();
        else if (team.crowded)
            reduction.to_all_through_tree();
        else
            reduction.to_all();
    });
}

// `starts` has the first element of each rank's part, and then the total.
void reduce_scatter(const Comm& comm, const Operation& operation, const void* input, void* result,
                    const std::vector<MPI_Count>& starts) {
    const Team team(comm, Collective::reduce_scatter);
    const auto part = [&](const void* array, int rank) {
        return operation.elements(operation.at(array, starts[rank]), starts[rank + 1] - starts[rank]);
    };
    const MPI_Count count = starts[team.rank + 1] - starts[team.rank];
    input = input_of(operation, input, starts.back(), result, count);
    if (Board* board = board_for(comm, team, operation, starts.back()))
        return board->reduce(team, operation, input, starts.back(), result, {starts[team.rank], count});
    if (!operation.commutes() || !shares_work(team, operation, starts.back())) {
        Temporary all(operation, starts.back());
        allreduce(team, operation, input, all.data(), starts.back());
        return copy(part(all.data(), team.rank), operation.elements(result, count));
    }
    // In place, the result would overwrite parts that are yet to be sent.
    Temporary theirs(operation, count);
    Temporary spare(operation, input == result ? count : 0);
    std::byte* total = input == result ? spare.data() : operation.at(result, 0);
    const std::byte* so_far = operation.at(input, starts[team.rank]);
    for (int step = 1; step < team.size; ++step) {
        const int next = team.after(team.rank, step);
        team.exchange(part(input, next), next, operation.elements(theirs.data(), count),
                      team.after(team.rank, -step));
        if (count > 0) operation.combine(theirs.data(), std::exchange(so_far, total), total, count);
    }
    copy(operation.elements(total, count), operation.elements(result, count));
}

template <bool inclusive>
void scan(const void* input, void* result, MPI_Count total, MPI_Datatype type, MPI_Op op, MPI_Comm comm) {
    const Team team(communicator(comm), Collective::scan);
    const Operation operation(op, type);
    const bool has_result = inclusive || team.rank > 0;
    input = input_of(operation, input, total, result, has_result ? total : 0);
    for_each_segment(team, operation, total, [&](MPI_Count first, MPI_Count count) {
        Temporary window(operation, inclusive ? 0 : count);
        std::byte* place = operation.at(result, first);
        Reduction(team, operation, operation.at(input, first), inclusive ? place : window.data(), count)
            .scan(inclusive ? std::nullopt : std::optional(place));
    });
}

} // namespace

MPI_SIZED_FUNCTION(Allreduce, const void* input, void* result, MPI_Count count, MPI_Datatype type, MPI_Op op,
                   MPI_Comm comm) {
    const Team team(communicator(comm), Collective::allreduce);
    const Operation operation(op, type);
    input = input_of(operation, input, count, result, count);
    if (Board* board = board_for(communicator(comm), team, operation, count))
        return board->reduce(team, operation, input, count, result, {0, count});
    allreduce(team, operation, input, result, count);
}

MPI_SIZED_FUNCTION(Reduce, const void* input, void* result, MPI_Count total, MPI_Datatype type, MPI_Op op,
                   int root, MPI_Comm comm) {
    const Team team(communicator(comm), Collective::reduce);
    const Operation operation(op, type);
    const bool is_root = team.rank == communicator(comm).valid(root, "root", MPI_ERR_ROOT);
    if (is_root)
        input = input_of(operation, input, total, result, total);
    else
        operation.elements(input, total);
    if (Board* board = board_for(communicator(comm), team, operation, total))
        return board->reduce(team, operation, input, total, result, {0, is_root ? total : 0});
    for_each_segment(team, operation, total, [&](MPI_Count first, MPI_Count count) {
        Temporary partial(operation, is_root ? 0 : count);
        Reduction reduction(team, operation, operation.at(input, first),
                            is_root ? operation.at(result, first) : partial.data(), count);
        if (team.size > 2 && shares_work(team, operation, count))
            reduction.to_root_sharing_work(root);
        else
            reduction.to_root(root);
    });
}

MPI_SIZED_FUNCTION(Reduce_scatter, const void* input, void* result, const auto* counts, MPI_Datatype type,
                   MPI_Op op, MPI_Comm comm) {
    std::vector<MPI_Count> starts{0};
    for (const MPI_Count count : array(counts, communicator(comm).size, "the counts"))
        starts.push_back(sum(starts.back(), not_negative(count, "a count")));
    reduce_scatter(communicator(comm), Operation(op, type), input, result, starts);
}

MPI_SIZED_FUNCTION(Reduce_scatter_block, const void* input, void* result, MPI_Count count, MPI_Datatype type,
                   MPI_Op op, MPI_Comm comm) {
    const std::vector<MPI_Count> counts(communicator(comm).size, count);
    do_Reduce_scatter(input, result, counts.data(), type, op, comm);
}

MPI_SIZED_ENTRY(Scan, scan<true>, 6)
MPI_SIZED_ENTRY(Exscan, scan<false>, 6)

} // namespace tern::mpi
