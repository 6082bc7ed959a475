// A copy for data that will leave the cache before anyone reads it.
#pragma once

#include "base/cpu.hpp"

#if defined(__x86_64__)
#include <immintrin.h>
#endif

namespace tern {

// A message this long outgrows the cache that a core can count on.
inline constexpr std::size_t longer_than_cache = 16 * MiB;

#if defined(__x86_64__)
// Narrower stores than these gain nothing over a plain copy.
[[gnu::target("avx2")]] inline void stream_lines(std::byte* to, Bytes from) {
    constexpr std::size_t lookahead = 4 * KiB;
    const std::size_t head = std::min(from.size(), -reinterpret_cast<std::uintptr_t>(to) % cache_line);
    copy_bytes(to, from.first(head));
    std::size_t done = head;
    for (; from.size() - done >= cache_line; done += cache_line) {
        if (from.size() - done > lookahead) __builtin_prefetch(&from[done + lookahead]);
        for (std::size_t at = done; at < done + cache_line; at += sizeof(__m256i))
            _mm256_stream_si256(reinterpret_cast<__m256i*>(to + at),
                                _mm256_loadu_si256(reinterpret_cast<const __m256i*>(&from[at])));
    }
    // Such stores are otherwise not ordered with the one that completes the receive.
    _mm_sfence();
    copy_bytes(to + done, from.subspan(done));
}
#endif

// Writes whole lines straight to memory, without first fetching what they held.
inline void copy_past_cache(std::byte* to, Bytes from) {
#if defined(__x86_64__)
    if (__builtin_cpu_supports("avx2")) return stream_lines(to, from);
#endif
    copy_bytes(to, from);
}

} // namespace tern
