// Memory that all the ranks of a communicator share, for the payloads of long collective calls. What one rank
// writes there is copied once by each reader, where a message is copied twice, and it stays in the cache.
//
// A call goes in rounds: write, meet, read. Rounds use the two halves in turn, so a half is written again
// only after a meeting that follows all its reads. Ranks wait for one another only through messages.
#pragma once

#include "mpi/collective.hpp"
#include "mpi/operation.hpp"

#include <bitset>

namespace tern::mpi {

class Board {
public:
    // Collective the first time. Null on every rank unless all can share memory.
    static Board* of(const Comm& comm, const Team& team);

    explicit Board(std::span<std::byte> memory);
    Board(const Board&) = delete;
    ~Board();

    // Every buffer is contiguous.
    void broadcast(const Team& callers, const Buffer& data, int root);
    void allgather(const Team& callers, const Blocks& blocks);
    void alltoall(const Team& callers, const Blocks& out, const Blocks& in);

    // For a predefined operation, and two ranks or more. Of the `total` elements, this rank gets those that
    // it has `wanted`.
    void reduce(const Team& callers, const Operation& operation, const void* input, MPI_Count total,
                void* result, Range wanted);

private:
    // What decides whose each cell is in a round of an alltoall.
    struct Pairing {
        std::size_t piece;
        int first_step;

        bool operator==(const Pairing&) const = default;
    };

    [[nodiscard]] std::size_t half_bytes() const { return memory_.size() / 2; }
    std::byte* current_half() { return &memory_[half_ * half_bytes()]; }
    std::byte* next_half() {
        half_ ^= 1;
        pairing_.reset();
        return current_half();
    }

    std::span<std::byte> memory_;
    std::size_t half_ = 0;
    std::optional<Pairing> pairing_; // of the last round
    std::bitset<2> is_swapped_;      // for each half
};

} // namespace tern::mpi
