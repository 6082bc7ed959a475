// A copy for data that will leave the cache before anyone reads it.
#pragma once

#include "base/cpu.hpp"

#if defined(__x86_64__)
#include <emmintrin.h>
#endif

namespace tern {

// A message this long outgrows the cache that a core can count on.
inline constexpr std::size_t longer_than_cache = 16 * MiB;

// Writes whole lines straight to memory, without first fetching what they held.
inline void copy_past_cache(std::byte* to, Bytes from) {
#if defined(__x86_64__)
    constexpr std::size_t lookahead = 4 * KiB;
    const std::size_t head = std::min(from.size(), -reinterpret_cast<std::uintptr_t>(to) % cache_line);
    copy_bytes(to, from.first(head));
    std::size_t done = head;
    for (; from.size() - done >= cache_line; done += cache_line) {
        if (from.size() - done > lookahead) __builtin_prefetch(&from[done + lookahead]);
        for (std::size_t at = done; at < done + cache_line; at += sizeof(__m128i))
            _mm_stream_si128(reinterpret_cast<__m128i*>(to + at),
                             _mm_loadu_si128(reinterpret_cast<const __m128i*>(&from[at])));
    }
    // Such stores are otherwise not ordered with the one that completes the receive.
    _mm_sfence();
    copy_bytes(to + done, from.subspan(done));
#else
    copy_bytes(to, from);
#endif
}

} // namespace tern
