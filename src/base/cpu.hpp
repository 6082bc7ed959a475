// The few places where one kind of processor deserves its own instruction.
#pragma once

#include "base/bytes.hpp"

namespace tern {

inline constexpr std::size_t cache_line = 64;

// Far enough apart that fetching one value's line, and its neighbour, leaves the other alone.
inline constexpr std::size_t apart = 2 * cache_line;

// One turn of a spin loop.
inline void relax() {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    asm volatile("yield");
#endif
}

// The builtin would do, but GCC deletes a loop that holds nothing else.
inline void prefetch_to_read(const std::byte* address) {
    __builtin_prefetch(address);
    asm volatile("");
}

// Starts to take a line from the core that last read it.
inline void prefetch_to_write(const std::byte* address) {
#if defined(__x86_64__)
    asm volatile("prefetchw %0" : : "m"(*address)); // a no-op on the processors that lack it
#else
    __builtin_prefetch(address, 1);
#endif
}

// Takes whole lines from another core by filling them, several times as fast as prefetch_to_write.
inline void fill_over_shared(MutableBytes place, std::uint8_t value) {
#if defined(__x86_64__) && !defined(TERN_SANITIZED)
    std::byte* to = place.data();
    std::size_t size = place.size();
    asm volatile("rep stosb" : "+D"(to), "+c"(size) : "a"(value) : "memory");
#else
    std::memset(place.data(), value, place.size());
#endif
}

// Copies into memory that another core has in its cache. A string move claims whole lines without
// fetching what they held, which memcpy's vector loop cannot.
inline void copy_over_shared(std::byte* to, Bytes from) {
#if defined(__x86_64__) && !defined(TERN_SANITIZED)
    const std::byte* source = from.data();
    std::size_t size = from.size();
    asm volatile("rep movsb" : "+D"(to), "+S"(source), "+c"(size) : : "memory");
#else
    std::memcpy(to, from.data(), from.size());
#endif
}

} // namespace tern
