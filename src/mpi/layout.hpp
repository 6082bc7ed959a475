// Where a datatype's bytes lie, in the order in which they travel, as a few loops over whole blocks.
#pragma once

#include <tern/mpi.h>

#include <cstddef>
#include <memory>
#include <span>
#include <vector>

namespace tern::mpi {

// Works from MPI_BOTTOM too, where pointer arithmetic would be undefined.
inline std::byte* displaced(const void* base, MPI_Aint offset) {
    return reinterpret_cast<std::byte*>(reinterpret_cast<MPI_Aint>(base) + offset);
}

struct Run;
using Layout = std::vector<Run>;

// `repeats` times, `stride` apart: a block of `bytes`, or the `inner` layout, which holds that many.
struct Run {
    MPI_Aint offset = 0;
    std::size_t bytes = 0;
    MPI_Count repeats = 1;
    MPI_Aint stride = 0;
    std::shared_ptr<const Layout> inner;

    [[nodiscard]] bool is_block() const { return repeats == 1 && !inner; }
    [[nodiscard]] std::size_t total() const { return bytes * repeats; }

    // `count` copies of this run, `step` apart, with as few levels of loops as will do.
    [[nodiscard]] Run repeated(MPI_Count count, MPI_Aint step) const;
};

// Adds a run, merging it with the one before where it continues that one.
void append(Layout& layout, Run run);

// A single run for the whole layout.
Run fold(Layout layout);

// `packed` has room for the whole run.
void pack(const Run& run, const std::byte* base, std::byte* packed);

// Stops where `packed` does.
void unpack(const Run& run, std::byte* base, std::span<const std::byte> packed);

} // namespace tern::mpi
