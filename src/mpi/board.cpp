#include "mpi/board.hpp"

#include "base/cpu.hpp"
#include "base/descriptor.hpp"

#include <fcntl.h>
#include <sys/mman.h>

#include <chrono>
#include <filesystem>

namespace tern::mpi {
namespace {

// The size of a half, for each rank and in all. Only the pages that calls use become real.
constexpr std::size_t bytes_per_rank = 512 * KiB;
constexpr std::size_t half_max = 4 * MiB;

// What a round carries. Crowded ranks pay a turn on the core for each.
constexpr std::size_t broadcast_piece = 64 * KiB;
constexpr std::size_t crowded_broadcast_piece = 512 * KiB;
constexpr std::size_t allgather_piece = 128 * KiB; // from each rank
constexpr std::size_t reduction_share = 128 * KiB;
constexpr std::size_t reduction_piece_max = 1 * MiB;
static_assert(crowded_broadcast_piece <= bytes_per_rank && reduction_share <= bytes_per_rank);

// A finished share is delivered this much at a time, while it is in the nearest cache.
constexpr MPI_Count hot_bytes = 8 * KiB;

// Bounds the memory of a process with very many communicators.
constexpr int boards_max = 64;
std::atomic<int> boards = 0;

// Where rank 0 has the memory open.
struct Invitation {
    std::int64_t token;
    pid_t process;
    int descriptor;

    [[nodiscard]] std::string name() const { return fmt::format("tern-board-{:016x}", token); }
};

Descriptor create(Invitation& invitation, std::size_t bytes) {
    invitation.token = std::chrono::steady_clock::now().time_since_epoch().count();
    Descriptor memory(memfd_create(invitation.name().c_str(), MFD_CLOEXEC));
    if (!memory || ftruncate(memory.get(), static_cast<off_t>(bytes)) != 0) return {};
    invitation.process = getpid();
    invitation.descriptor = memory.get();
    return memory;
}

// In another namespace the process number may be a stranger's, so the name must be right.
Descriptor accept(const Invitation& invitation) {
    const std::string path = fmt::format("/proc/{}/fd/{}", invitation.process, invitation.descriptor);
    std::error_code unreadable;
    if (!std::filesystem::read_symlink(path, unreadable).native().starts_with("/memfd:" + invitation.name()))
        return {};
    return Descriptor(open(path.c_str(), O_RDWR | O_CLOEXEC));
}

std::unique_ptr<Board> set_up(const Comm& comm, const Team& team) {
    const bool is_willing =
        boards < boards_max && std::ranges::all_of(comm.members, shares_memory, &Member::peer);
    const std::size_t bytes = 2 * std::min(bytes_per_rank * team.size, half_max);
    Invitation invitation{};
    Descriptor memory = is_willing && team.rank == 0 ? create(invitation, bytes) : Descriptor();
    broadcast(team, bytes_of(&invitation), 0);
    if (invitation.process == 0) return nullptr;
    if (is_willing && team.rank != 0) memory = accept(invitation);

    std::unique_ptr<Board> board;
    void* const start = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, memory.get(), 0);
    if (start != MAP_FAILED)
        board = std::make_unique<Board>(std::span(static_cast<std::byte*>(start), bytes));
    return team.any(!board) ? nullptr : std::move(board);
}

// How much of a block a round takes: whole lines, so that no two ranks write to one.
std::size_t piece_of(std::size_t bytes, std::size_t room) {
    return std::min(bytes + cache_line - 1, room) / cache_line * cache_line;
}

// At most `most` bytes from `offset` on.
Buffer slice(const Buffer& data, std::size_t offset, std::size_t most) {
    offset = std::min(offset, data.bytes);
    return {displaced(data.data, static_cast<MPI_Aint>(offset)), std::min(most, data.bytes - offset)};
}

void write(std::byte* place, const Buffer& data) { copy_over_shared(place, {data.data, data.bytes}); }
void read(const std::byte* place, const Buffer& data) { copy_bytes(data.data, {place, data.bytes}); }

// The elements from `first` up to `end`.
struct Stretch {
    MPI_Count first;
    MPI_Count end;
};

// One round of a reduction. Its elements are divided into a share for each rank. The shares go round a ring
// without moving: each rank adds its input to one, and then tells the next that it may.
struct Round {
    const Team& team;
    const Operation& operation;
    const void* input;
    void* result;
    Range wanted;
    Stretch all;
    std::byte* half;

    void contribute() const {
        const Stretch own = share_at(0);
        const Buffer opening = operation.part(operation.at(input, own.first), own.end - own.first);
        if (opening.scattered)
            copy(opening, operation.part(sums(own.first), own.end - own.first));
        else
            write(sums(own.first), opening);
        for (int step = 1; step < team.size; ++step) {
            team.exchange({}, team.after(team.rank, 1), {}, team.after(team.rank, -1));
            if (step < team.size - 1) add(share_at(step));
        }
        const Stretch last = share_at(team.size - 1);
        const MPI_Count hot_count = hot_bytes / operation.type().extent();
        for (MPI_Count first = last.first; first < last.end; first += hot_count) {
            const Stretch hot{first, std::min(first + hot_count, last.end)};
            add(hot);
            deliver(hot);
        }
    }

    // The shares that others have finished.
    void collect() const {
        const Stretch last = share_at(team.size - 1);
        deliver({all.first, last.first});
        deliver({last.end, all.end});
    }

private:
    [[nodiscard]] std::byte* sums(MPI_Count index) const { return operation.at(half, index - all.first); }

    // Each starts on a line, whatever the size of an element.
    [[nodiscard]] MPI_Count start_of(int share) const {
        constexpr MPI_Count grain = cache_line;
        return share == team.size ? all.end
                                  : all.first + (all.end - all.first) * share / team.size / grain * grain;
    }

    [[nodiscard]] Stretch share_at(int step) const {
        const int share = team.after(team.rank, -step);
        return {start_of(share), start_of(share + 1)};
    }

    void add(Stretch some) const {
        operation.combine(sums(some.first), operation.at(input, some.first), sums(some.first),
                          some.end - some.first);
    }

    void deliver(Stretch some) const {
        const MPI_Count first = std::max(some.first, wanted.first);
        const MPI_Count count = std::min(some.end, wanted.first + wanted.count) - first;
        if (count > 0)
            copy(operation.part(sums(first), count),
                 operation.part(operation.at(result, first - wanted.first), count));
    }
};

} // namespace

Board* Board::of(const Comm& comm, const Team& team) {
    if (!comm.board) comm.board = set_up(comm, team.at_board());
    return comm.board->get();
}

Board::Board(std::span<std::byte> memory) : memory_(memory) { ++boards; }

Board::~Board() {
    munmap(memory_.data(), memory_.size());
    --boards;
}

void Board::broadcast(const Team& callers, const Buffer& data, int root) {
    const Team team = callers.at_board();
    const std::size_t piece = team.crowded ? crowded_broadcast_piece : broadcast_piece;
    for (std::size_t done = 0; done < data.bytes; done += piece) {
        std::byte* const half = next_half();
        if (team.rank == root) write(half, slice(data, done, piece));
        team.meet(data.bytes);
        if (team.rank != root) read(half, slice(data, done, piece));
    }
}

void Board::allgather(const Team& callers, const Blocks& blocks) {
    const Team team = callers.at_board();
    std::size_t longest = 0;
    for (int rank = 0; rank < team.size; ++rank) longest = std::max(longest, blocks.range(rank).bytes);
    const std::size_t piece = piece_of(longest, std::min(allgather_piece, half_bytes() / team.size));
    for (std::size_t done = 0; done < longest; done += piece) {
        std::byte* const half = next_half();
        write(half + team.rank * piece, slice(blocks.range(team.rank), done, piece));
        team.meet(blocks.range(0, team.size).bytes);
        for (int step = 1; step < team.size; ++step) {
            const int other = team.after(team.rank, step);
            read(half + other * piece, slice(blocks.range(other), done, piece));
        }
    }
}

// At each step the ranks pair up, so it works in place. A round takes as many whole blocks as fit: short
// pieces of all would defeat the prefetcher.
//
// A pair swaps its two cells each time that it uses a half, so that a rank writes where it last read, and
// finds those lines in its own cache. Nobody else reads them, so a round that repeats the one before can even
// stay in its half.
void Board::alltoall(const Team& callers, const Blocks& out, const Blocks& in) {
    const Team team = callers.at_board();
    const std::size_t each = in.range(0).bytes;
    const std::size_t piece = piece_of(each, half_bytes() / team.size);
    const int steps = static_cast<int>(half_bytes() / team.size / piece);
    for (int first = 0; first < team.size; first += steps) {
        for (std::size_t done = 0; done < each; done += piece) {
            const Pairing pairing{piece, first};
            std::byte* const half = pairing_ == pairing ? current_half() : next_half();
            pairing_ = pairing;
            const bool is_swapped = is_swapped_.flip(half_)[half_];
            const auto for_each_partner = [&](auto visit) {
                for (int step = first; step < std::min(first + steps, team.size); ++step)
                    visit(team.after(step, -team.rank),
                          Blocks(half + piece * team.size * (step - first), piece));
            };
            for_each_partner([&](int partner, const Blocks& cells) {
                const Buffer given = slice(out.range(partner), done, piece);
                if (partner == team.rank) return copy(given, slice(in.range(partner), done, piece));
                write(cells.range(is_swapped ? partner : team.rank).data, given);
            });
            team.meet(each);
            for_each_partner([&](int partner, const Blocks& cells) {
                if (partner != team.rank)
                    read(cells.range(is_swapped ? team.rank : partner).data,
                         slice(in.range(partner), done, piece));
            });
        }
    }
}

void Board::reduce(const Team& callers, const Operation& operation, const void* input, MPI_Count total,
                   void* result, Range wanted) {
    const Team team = callers.at_board();
    const MPI_Count room =
        static_cast<MPI_Count>(std::min(reduction_share * team.size, reduction_piece_max)) /
        operation.type().extent();
    for (MPI_Count first = 0; first < total; first += room) {
        const Round round{
            team, operation, input, result, wanted, {first, std::min(first + room, total)}, next_half()};
        round.contribute();
        team.meet(total * operation.type().size);
        round.collect();
    }
}

} // namespace tern::mpi
