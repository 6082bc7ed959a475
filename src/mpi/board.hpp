// Memory that all the ranks of a communicator share, for the payloads of long collective calls. What one rank
// writes there is copied once by each reader, where a message is copied twice, and it stays in the cache.
//
// A call goes in rounds: write, meet, read. Rounds use the two halves in turn, so a half is written again
// only after a meeting that follows all its reads. Ranks wait for one another only through messages.
#pragma once

#include "mpi/collective.hpp"
#include "mpi/operation.hpp"

namespace tern::mpi {

class Board {
public:
    // Collective the first time. Null on every rank unless all can share memory.
    static Board* of(const Comm& comm, const Team& team);

    explicit Board(std::span<std::byte> memory);
    Board(const Board&) = delete;
    ~Board();

    // Every buffer is contiguous.
    void broadcast(const Team& team, const Buffer& data, int root);
    void allgather(const Team& team, const Blocks& blocks);
    void alltoall(const Team& team, const Blocks& out, const Blocks& in);

    // For a predefined operation, and two ranks or more. Of the `total` elements, this rank gets those that
    // it has `wanted`.
    void reduce(const Team& team, const Operation& operation, const void* input, MPI_Count total,
                void* result, Range wanted);

private:
    [[nodiscard]] std::size_t half_bytes() const { return memory_.size() / 2; }
    std::byte* next_half() { return &memory_[++round_ % 2 * half_bytes()]; }

    std::span<std::byte> memory_;
    unsigned round_ = 0;
};

} // namespace tern::mpi
