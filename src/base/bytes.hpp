// Views of raw bytes, and the safe ways between them and plain structs.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>
#include <span>
#include <type_traits>

namespace tern {

using Bytes = std::span<const std::byte>;
using MutableBytes = std::span<std::byte>;

inline constexpr std::size_t KiB = 1024;
inline constexpr std::size_t MiB = 1024 * KiB;

// Padding would put uninitialised memory on the wire.
template <typename T>
concept WireStruct = std::has_unique_object_representations_v<T>;

template <WireStruct T>
Bytes bytes_of(const T& value) {
    return std::as_bytes(std::span(&value, 1));
}

template <WireStruct T>
T load(const std::byte* place) {
    T value;
    std::memcpy(&value, place, sizeof value);
    return value;
}

// Takes a T off the front of `bytes`, at any alignment; nothing if they are too few.
template <WireStruct T>
std::optional<T> take(Bytes& bytes) {
    if (bytes.size() < sizeof(T)) return std::nullopt;
    const std::byte* const place = bytes.data();
    bytes = bytes.subspan(sizeof(T));
    return load<T>(place);
}

// memcpy that accepts an empty null span, and makes no call for 16 bytes or fewer.
inline void copy_bytes(std::byte* to, Bytes from) {
    const std::size_t size = from.size();
    if (size == 8) [[likely]] {
        std::memcpy(to, from.data(), 8);
    } else if (size - 8 <= 8) {
        std::memcpy(to, from.data(), 8);
        std::memcpy(to + size - 8, from.data() + size - 8, 8);
    } else if (size - 4 < 4) {
        std::memcpy(to, from.data(), 4);
        std::memcpy(to + size - 4, from.data() + size - 4, 4);
    } else if (size > 16) {
        std::memcpy(to, from.data(), size);
    } else if (size != 0) {
        for (const std::size_t index : {std::size_t{0}, size / 2, size - 1}) to[index] = from[index];
    }
}

} // namespace tern
