// A datagram as it lies in a shortcut's ring.
//
//   0      2                 8
//   +------+-----------------+------------------------------------+
//   | size |      check      | the datagram, padded to whole words |
//   +------+-----------------+------------------------------------+
//
// An adapter may place the bytes of one write in any order, so no flag can say that all have come. But the
// ring is zero beforehand, and so every field can only rise as its bytes land. The check makes the sum of
// all the fields a constant, which is therefore reached exactly when no byte is wrong.
#pragma once

#include "base/cpu.hpp"
#include "base/link.hpp"

#include <atomic>

namespace tern::verbs::frame {

using Word = std::uint64_t;

inline constexpr std::size_t longest_datagram = 4 * KiB;

// What is written.
constexpr std::size_t length(std::size_t size) { return (size + 2 * sizeof(Word) - 1) & -sizeof(Word); }
// What it takes of the ring: whole cache lines.
constexpr std::uint32_t room(std::size_t size) {
    return static_cast<std::uint32_t>((length(size) + cache_line - 1) & -cache_line);
}

// The words are summed by halves, so that nothing overflows.
inline Word header_for(const std::byte* frame, std::size_t size) {
    Word sum = size;
#pragma GCC unroll 8
    for (std::size_t offset = sizeof(Word); offset != length(size); offset += sizeof(Word)) {
        const auto word = load<Word>(frame + offset);
        sum += (word >> 32) + static_cast<std::uint32_t>(word);
    }
    return ~sum << 16 | size;
}

// The datagram is not empty. A frame is aligned as a Word.
inline void write(std::byte* frame, const Datagram& datagram) {
    const std::size_t size = datagram.size();
    std::memset(frame + length(size) - sizeof(Word), 0, sizeof(Word));
    copy_bytes(frame + sizeof(Word), datagram.head);
    copy_bytes(frame + sizeof(Word) + datagram.head.size(), datagram.body);
    const Word header = header_for(frame, size);
    std::memcpy(frame, &header, sizeof header);
}

// Empty until all of it has come.
inline Bytes read(std::byte* frame) {
    // The two acquires keep the loads that follow each from being made before the adapter's stores.
    const Word header = std::atomic_ref(*reinterpret_cast<Word*>(frame)).load(std::memory_order_acquire);
    const std::size_t size = header & 0xffff;
    if (size == 0 || size > longest_datagram || header != header_for(frame, size)) return {};
    std::atomic_thread_fence(std::memory_order_acquire);
    return {frame + sizeof(Word), size};
}

} // namespace tern::verbs::frame
