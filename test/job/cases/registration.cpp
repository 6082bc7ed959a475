// What an RDMA adapter makes dangerous: other pages behind an address that it has moved data through.
#include "../transfer.hpp"

#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

namespace tern::test {
namespace {

constexpr int private_pages = MAP_PRIVATE | MAP_ANONYMOUS;

std::byte* map_pages(void* place, std::size_t length, int flags = 0) {
    void* pages = mmap(place, length, PROT_READ | PROT_WRITE, private_pages | flags, -1, 0);
    CHECK(pages != MAP_FAILED);
    return static_cast<std::byte*>(pages);
}

// Sends the first half to the next rank, and receives the second from the previous one.
void exchange_halves(const Job& job, std::span<std::byte> both, std::uint64_t number) {
    const std::span<std::byte> out = both.first(both.size() / 2);
    const std::span<std::byte> in = both.last(out.size());
    Payload(job.rank, number).write(out);
    tern_request_t* request = nullptr;
    CHECK_OK(
        tern_irecv(job.endpoint, in.data(), in.size(), job.previous(), 0, TERN_EXACT_TAG, nullptr, &request));
    CHECK_OK(tern_send(job.endpoint, out.data(), out.size(), job.next(), 0, 0));
    CHECK_OK(tern_wait(job.endpoint, &request, nullptr));
    CHECK_THAT(Payload(job.previous(), number).matching(in), ==, in.size());
}

using Replacement = void (*)(std::byte* start, std::size_t length);

constexpr std::array<Replacement, 4> replacements{
    [](std::byte* start, std::size_t length) { map_pages(start, length, MAP_FIXED); },
    [](std::byte* start, std::size_t length) {
        CHECK(mremap(map_pages(nullptr, length), length, length, MREMAP_MAYMOVE | MREMAP_FIXED, start) ==
              start);
    },
    [](std::byte* start, std::size_t length) { CHECK(madvise(start, length, MADV_DONTNEED) == 0); },
    [](std::byte* start, std::size_t length) {
        CHECK(syscall(SYS_madvise, start, length, MADV_DONTNEED) == 0);
    },
};

void replaced_pages(Job& job) {
    constexpr std::size_t length = 512 * kib;
    const std::span<std::byte> pages(map_pages(nullptr, length), length);
    std::uint64_t number = 0;
    for (const Replacement replace : replacements) {
        exchange_halves(job, pages, ++number);
        replace(pages.data(), length);
        exchange_halves(job, pages, ++number);

        CHECK_OK(tern_register_memory(job.endpoint, pages.data(), length));
        exchange_halves(job, pages, ++number);
        CHECK_OK(tern_release_memory(job.endpoint, pages.data()));
        replace(pages.data(), length);
    }
    // Unmapping and mapping again tends to give the same address, and so does the allocator.
    munmap(pages.data(), length);
    const std::span<std::byte> again(map_pages(pages.data(), length), length);
    exchange_halves(job, again, ++number);
    munmap(again.data(), length);
    for (int round = 0; round < 2; ++round) {
        std::vector<std::byte> allocated(length);
        exchange_halves(job, allocated, ++number);
    }
}

const Cases cases{{"replaced_pages", Case::by_name, replaced_pages}};

} // namespace
} // namespace tern::test
