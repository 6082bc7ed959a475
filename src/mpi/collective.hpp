// What the collectives that move data share: ways to divide a buffer, and two algorithms that others build
// on.
#pragma once

#include "mpi/team.hpp"

namespace tern::mpi {

// These three give a function from a rank to its part of a buffer.
inline auto equal_parts(const void* address, MPI_Count count, MPI_Datatype handle) {
    const TypeMap& type = committed(handle);
    return [first = buffer(address, count, type), step = product(count, type.extent())](int rank) {
        return Buffer{displaced(first.data, rank * step), first.bytes, first.scattered};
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
inline Buffer own_part(const void* address, MPI_Count count, MPI_Datatype type, const Buffer& in_place) {
    return address == MPI_IN_PLACE ? in_place : buffer(address, count, type);
}

// Contiguous bytes, divided among the ranks in order.
class Blocks {
public:
    Blocks(std::byte* data, std::size_t each, std::size_t total = SIZE_MAX)
        : data_(data), each_(each), total_(total) {}
    Blocks(std::byte* data, const std::vector<std::size_t>& starts) : data_(data), starts_(starts.data()) {}

    [[nodiscard]] Buffer range(MPI_Count first, MPI_Count count = 1) const {
        return {displaced(data_, static_cast<MPI_Aint>(start(first))), start(first + count) - start(first)};
    }

private:
    [[nodiscard]] std::size_t start(MPI_Count rank) const {
        return starts_ ? starts_[rank] : std::min(rank * each_, total_);
    }

    std::byte* data_;
    std::size_t each_ = 0;
    std::size_t total_ = 0;
    const std::size_t* starts_ = nullptr;
};

// With many ranks, it pays to pass short blocks on in bundles.
inline bool is_bundled(const Team& team, std::size_t each) { return each <= 256 && team.size >= 24; }

// `data` is contiguous.
void broadcast(const Team& team, const Buffer& data, int root);

// Each rank has its own block, and ends with all.
void allgather(const Team& team, const Blocks& blocks);

} // namespace tern::mpi
