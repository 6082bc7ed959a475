// Lengths that overflow 31 and 32 bits, and the most that one system call copies.
#include "../job.hpp"

#include <sys/mman.h>
#include <unistd.h>

namespace tern::test {
namespace {

// An odd number of pages, so that an offset which wrapped at a power of two lands on other bytes.
constexpr std::size_t tile = 65 * 64 * kib;

// A long buffer in little memory: its first tile and its last two are its own, and all those between are
// one tile mapped many times.
class Tiled {
public:
    explicit Tiled(std::size_t length)
        : tiles_(length / tile + 1),
          start_(static_cast<std::byte*>(mmap(nullptr, tiles_ * tile, PROT_READ | PROT_WRITE,
                                              MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0))) {
        const int file = memfd_create("tile", MFD_CLOEXEC);
        CHECK(start_ != MAP_FAILED && ftruncate(file, tile) == 0);
        for (std::size_t index = 1; index + 2 < tiles_; ++index)
            CHECK(mmap(start_ + index * tile, tile, PROT_READ | PROT_WRITE,
                       MAP_SHARED | MAP_FIXED | MAP_POPULATE, file, 0) != MAP_FAILED);
        close(file);
    }
    Tiled(const Tiled&) = delete;
    ~Tiled() { munmap(start_, tiles_ * tile); }

    [[nodiscard]] std::byte* data() const { return start_; }

    // The parts of the first `length` bytes that differ from one another.
    [[nodiscard]] std::array<std::span<std::byte>, 3> parts(std::size_t length) const {
        return {{{start_, tile}, {start_ + tile, tile}, {start_ + (tiles_ - 2) * tile, start_ + length}}};
    }

private:
    std::size_t tiles_;
    std::byte* start_;
};

void move_huge(const Job& job, std::size_t length) {
    const Tiled memory(length);
    std::uint64_t number = length;
    if (job.rank == 0) {
        for (const auto part : memory.parts(length)) Payload(0, ++number).write(part);
        CHECK_OK(tern_send(job.endpoint, memory.data(), length, job.last(), 0, 0));
    } else if (job.rank == job.last()) {
        tern_status_t status{};
        CHECK_OK(tern_recv(job.endpoint, memory.data(), length + 1, 0, 0, TERN_EXACT_TAG, &status));
        CHECK_THAT(status.length, ==, length);
        for (const auto part : memory.parts(length))
            CHECK_THAT(Payload(0, ++number).matching(part), ==, part.size());
        CHECK(memory.data()[length] == std::byte{});
    }
}

void huge(Job& job) {
    if (!job.quick) {
        move_huge(job, 0x7ffff000 + 1);
        move_huge(job, (std::size_t{1} << 31) + 1);
    }
    move_huge(job, (std::size_t{1} << 32) + 1);
}

const Cases cases{{"huge", Case::by_name, huge}};

} // namespace
} // namespace tern::test
