#include "shm/segment.hpp"

#include "base/error.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

namespace tern::shm {
namespace {

SegmentMapping map(const Descriptor& memory) {
    // mmap aligns only to its own page size, which may be less than a segment asks for.
    constexpr std::size_t span = sizeof(Segment) + alignof(Segment);
    void* const area = mmap(nullptr, span, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    checked(area == MAP_FAILED ? -1 : 0, "reserve address space for shared memory");
    const std::size_t lead = -reinterpret_cast<std::uintptr_t>(area) % alignof(Segment);
    std::byte* const start = static_cast<std::byte*>(area) + lead;
    munmap(area, lead);
    munmap(start + sizeof(Segment), alignof(Segment) - lead);

    SegmentMapping mapping(reinterpret_cast<Segment*>(start));
    void* const mapped =
        mmap(start, sizeof(Segment), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, memory.get(), 0);
    checked(mapped == MAP_FAILED ? -1 : 0, "map shared memory");
    // Dumping would make every page real.
    madvise(start, sizeof(Segment), MADV_DONTDUMP);
    return mapping;
}

} // namespace

void Unmap::operator()(Segment* segment) const { munmap(segment, sizeof(Segment)); }

OwnSegment::OwnSegment(std::uint64_t key)
    : memory(checked(memfd_create("tern", MFD_CLOEXEC | MFD_ALLOW_SEALING), "create shared memory")) {
    checked(ftruncate(memory.get(), sizeof(Segment)), "size shared memory (is ulimit -f under 15 MiB?)");
    checked(fcntl(memory.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL),
            "seal shared memory");
    mapping = map(memory);
    // Everything else starts as zeros, and constructing it would touch its pages.
    mapping->key = key;
    std::construct_at(&mapping->pulse);
    std::construct_at(&mapping->inbox.lock);
}

SegmentMapping map_segment(const Descriptor& memory, std::uint64_t key) {
    struct stat status{};
    if (fstat(memory.get(), &status) != 0 || status.st_size != sizeof(Segment)) return nullptr;
    SegmentMapping mapping = map(memory);
    return mapping->key == key ? std::move(mapping) : nullptr;
}

void discard(Segment::PrivateRing& ring) {
    // Pages that the program has locked cannot be freed.
    if (madvise(&ring, sizeof ring, MADV_REMOVE) == 0) return;
    ring.consumed = 0;
    ring.bytes.fill({});
}

} // namespace tern::shm
