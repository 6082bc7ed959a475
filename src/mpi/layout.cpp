#include "mpi/layout.hpp"

#include <algorithm>
#include <cstring>

namespace tern::mpi {
namespace {

// Each of these copies one block. Where the size is known or bounded that is a few moves, not a call.
template <std::size_t size>
struct Exactly {
    static void copy(std::byte* to, const std::byte* from, std::size_t) { std::memcpy(to, from, size); }
};

template <std::size_t size>
struct UpToTwice {
    static void copy(std::byte* to, const std::byte* from, std::size_t bytes) {
        std::memcpy(to, from, size);
        std::memcpy(to + bytes - size, from + bytes - size, size);
    }
};

struct AnySize {
    static void copy(std::byte* to, const std::byte* from, std::size_t bytes) {
        std::memcpy(to, from, bytes);
    }
};

struct Strided {
    std::byte* first;
    MPI_Aint stride;
};

template <typename Block>
void copy_each(Strided to, Strided from, std::size_t bytes, MPI_Count count) {
#pragma GCC unroll 4
    for (MPI_Count i = 0; i < count; ++i)
        Block::copy(to.first + i * to.stride, from.first + i * from.stride, bytes);
}

[[gnu::always_inline]] inline void copy_blocks(Strided to, Strided from, std::size_t bytes, MPI_Count count) {
    if (bytes == 8) return copy_each<Exactly<8>>(to, from, bytes, count);
    if (bytes == 4) return copy_each<Exactly<4>>(to, from, bytes, count);
    if (bytes == 16) return copy_each<Exactly<16>>(to, from, bytes, count);
    if (bytes > 128) return copy_each<AnySize>(to, from, bytes, count);
    if (bytes > 64) return copy_each<UpToTwice<64>>(to, from, bytes, count);
    if (bytes > 32) return copy_each<UpToTwice<32>>(to, from, bytes, count);
    if (bytes > 16) return copy_each<UpToTwice<16>>(to, from, bytes, count);
    if (bytes > 8) return copy_each<UpToTwice<8>>(to, from, bytes, count);
    if (bytes > 4) return copy_each<UpToTwice<4>>(to, from, bytes, count);
    if (bytes > 1) return copy_each<UpToTwice<2>>(to, from, bytes, count);
    if (bytes == 1) return copy_each<Exactly<1>>(to, from, bytes, count);
}

enum class Direction { pack, unpack };

// Moves the first `count` repeats of a run.
template <Direction direction>
void move_repeats(const Run& run, MPI_Count count, Strided scattered, Strided packed) {
    if (!run.inner) {
        if (direction == Direction::pack) return copy_blocks(packed, scattered, run.bytes, count);
        return copy_blocks(scattered, packed, run.bytes, count);
    }
    // An array of structures goes field by field, a cache-sized batch at a time, to keep the inner loop long.
    constexpr std::size_t batch_bytes = 4096;
    const auto span = std::max<std::size_t>(run.bytes, std::abs(scattered.stride));
    const auto batch = static_cast<MPI_Count>(std::max<std::size_t>(batch_bytes / span, 1));
    for (MPI_Count done = 0; done < count; done += batch) {
        const MPI_Count now = std::min(batch, count - done);
        std::byte* next = packed.first + done * packed.stride;
        for (const Run& part : *run.inner) {
            std::byte* first = displaced(scattered.first, done * scattered.stride + part.offset);
            if (part.is_block()) {
                move_repeats<direction>(part, now, {first, scattered.stride}, {next, packed.stride});
            } else {
                for (MPI_Count i = 0; i < now; ++i)
                    move_repeats<direction>(part, part.repeats,
                                            {displaced(first, i * scattered.stride), part.stride},
                                            {next + i * packed.stride, static_cast<MPI_Aint>(part.bytes)});
            }
            next += part.total();
        }
    }
}

template <Direction direction>
void move_repeats(const Run& run, MPI_Count count, const std::byte* base, const std::byte* packed) {
    move_repeats<direction>(run, count, {displaced(base, run.offset), run.stride},
                            {displaced(packed, 0), static_cast<MPI_Aint>(run.bytes)});
}

} // namespace

Run Run::repeated(MPI_Count count, MPI_Aint step) const {
    if (count == 0 || bytes == 0) return {};
    if (count == 1) return *this;
    if (is_block() && step == static_cast<MPI_Aint>(bytes)) return {offset, bytes * count};
    if (repeats == 1) return {offset, bytes, count, step, inner};
    if (step == repeats * stride) return {offset, bytes, repeats * count, stride, inner};
    return {0, total(), count, step, std::make_shared<Layout>(1, *this)};
}

void append(Layout& layout, Run run) {
    if (run.bytes == 0) return;
    if (!layout.empty() && run.repeats == 1) {
        Run& last = layout.back();
        const MPI_Aint distance = run.offset - last.offset;
        if (last.is_block() && run.is_block() && distance == static_cast<MPI_Aint>(last.bytes)) {
            last.bytes += run.bytes;
            return;
        }
        if (last.bytes == run.bytes && last.inner == run.inner &&
            (last.repeats == 1 || distance == last.repeats * last.stride)) {
            if (last.repeats++ == 1) last.stride = distance;
            return;
        }
    }
    layout.push_back(std::move(run));
}

Run fold(Layout layout) {
    if (layout.size() <= 1) return layout.empty() ? Run{} : layout[0];
    std::size_t bytes = 0;
    for (const Run& run : layout) bytes += run.total();
    return {0, bytes, 1, 0, std::make_shared<Layout>(std::move(layout))};
}

void pack(const Run& run, const std::byte* base, std::byte* packed) {
    move_repeats<Direction::pack>(run, run.repeats, base, packed);
}

void unpack(const Run& run, std::byte* base, std::span<const std::byte> packed) {
    if (packed.empty()) return;
    const auto whole = static_cast<MPI_Count>(packed.size() / run.bytes);
    move_repeats<Direction::unpack>(run, std::min(whole, run.repeats), base, packed.data());
    if (whole >= run.repeats) return;

    packed = packed.subspan(whole * run.bytes);
    base = displaced(base, run.offset + whole * run.stride);
    if (!run.inner) {
        std::ranges::copy(packed, base);
        return;
    }
    for (const Run& part : *run.inner) {
        unpack(part, base, packed);
        if (part.total() >= packed.size()) return;
        packed = packed.subspan(part.total());
    }
}

} // namespace tern::mpi
