// The shared memory that an endpoint receives in. It has no name, and only its touched pages exist.
#pragma once

#include "base/address.hpp"
#include "base/descriptor.hpp"
#include "shm/presence.hpp"
#include "shm/reply_line.hpp"
#include "shm/robust_mutex.hpp"
#include "shm/trays.hpp"

#include <memory>

namespace tern::shm {

// The way in for every sender that has no ring of its own.
struct Inbox {
    alignas(apart) RobustMutex lock; // guards all but the ring's reading side
    RingWriter writer;
    EndpointId last_sender;
    std::uint32_t lines_taken;
    std::atomic<std::uint32_t> rings_taken; // a bit each; the owner clears them without the lock
    Ring ring;
};

struct Segment {
    static constexpr std::size_t ring_count = 32;
    static constexpr std::size_t line_count = 512;
    static constexpr std::size_t lines_with_trays = 16;
    // Pages are given back a ring at a time, and none is larger than this.
    static constexpr std::size_t page = 64 * KiB;

    struct alignas(page) PrivateRing : Ring {};

    std::uint64_t key; // the owner's, from its address
    // Set by the owner before it sleeps, and cleared by the sender that rings its doorbell.
    std::atomic<bool> asleep;
    alignas(apart) Presence presence;
    // Held by the owner's helper thread from before the segment is first handed out.
    alignas(apart) RobustMutex pulse;
    std::atomic<bool> closed; // whether the pulse was stopped on purpose
    Inbox inbox;
    std::array<ReplyLine, line_count> lines;
    std::array<Trays, lines_with_trays> trays;
    std::array<PrivateRing, ring_count> rings;
};

struct Unmap {
    void operator()(Segment* segment) const;
};
using SegmentMapping = std::unique_ptr<Segment, Unmap>;

struct OwnSegment {
    explicit OwnSegment(std::uint64_t key);

    Descriptor memory;
    SegmentMapping mapping;
};

// Null if the descriptor is not the segment of the endpoint with that key.
SegmentMapping map_segment(const Descriptor& memory, std::uint64_t key);

// Zeroes the ring, and frees its pages.
void discard(Segment::PrivateRing& ring);

} // namespace tern::shm
