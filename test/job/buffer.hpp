// Message buffers whose bytes depend on sender, message number and offset, between guard bytes.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <vector>

namespace tern::test {

inline constexpr std::size_t kib = 1024;
inline constexpr std::size_t mib = 1024 * kib;

// Stateless, so that sender and receiver make the same "random" choices.
constexpr std::uint64_t scramble(std::uint64_t value) {
    value = (value + 1) * 0x9e3779b97f4a7c15;
    value = (value ^ value >> 30) * 0xbf58476d1ce4e5b9;
    return value ^ value >> 31;
}

class Payload {
public:
    Payload(int sender, std::uint64_t number)
        : seed_(scramble(scramble(static_cast<std::uint64_t>(sender)) + number)) {}

    void write(std::span<std::byte> bytes) const {
        const std::size_t whole = bytes.size() / 8;
        for (std::size_t index = 0; index < whole; ++index) {
            const std::uint64_t value = word(index);
            std::memcpy(bytes.data() + index * 8, &value, 8);
        }
        for (std::size_t offset = whole * 8; offset < bytes.size(); ++offset) bytes[offset] = byte(offset);
    }

    // How many leading bytes are right.
    [[nodiscard]] std::size_t matching(std::span<const std::byte> bytes) const {
        std::size_t offset = 0;
        for (; offset + 8 <= bytes.size(); offset += 8) {
            std::uint64_t value = 0;
            std::memcpy(&value, bytes.data() + offset, 8);
            if (value != word(offset / 8)) break;
        }
        while (offset < bytes.size() && bytes[offset] == byte(offset)) ++offset;
        return offset;
    }

private:
    [[nodiscard]] std::uint64_t word(std::size_t index) const { return seed_ + index * 0x9e3779b97f4a7c15; }
    [[nodiscard]] std::byte byte(std::size_t offset) const {
        return static_cast<std::byte>(word(offset / 8) >> offset % 8 * 8);
    }

    std::uint64_t seed_;
};

class Buffer {
public:
    // Starts `offset` bytes into a cache line.
    explicit Buffer(std::size_t length, std::size_t offset = 0) : storage_(length + 3 * line, filler) {
        const auto base = reinterpret_cast<std::uintptr_t>(storage_.data());
        bytes_ = std::span(storage_).subspan(line + (offset - base) % line, length);
    }
    Buffer(std::size_t length, const Payload& payload, std::size_t offset = 0) : Buffer(length, offset) {
        payload.write(bytes_);
    }
    Buffer(Buffer&&) = default;
    Buffer& operator=(Buffer&&) = default;

    [[nodiscard]] std::byte* data() const { return bytes_.data(); }
    [[nodiscard]] std::size_t size() const { return bytes_.size(); }
    [[nodiscard]] std::span<std::byte> first(std::size_t length) const { return bytes_.first(length); }

    // Whether nothing but the first `length` bytes has been written.
    [[nodiscard]] bool untouched_beyond(std::size_t length) const {
        const auto start = static_cast<std::size_t>(bytes_.data() - storage_.data());
        const std::span<const std::byte> all = storage_;
        return is_filler(all.first(start)) && is_filler(all.subspan(start + length));
    }

    [[nodiscard]] bool holds(const Payload& payload, std::size_t length) const {
        return payload.matching(first(length)) == length && untouched_beyond(length);
    }

private:
    static constexpr std::size_t line = 64;
    static constexpr std::byte filler{0xa5};

    static bool is_filler(std::span<const std::byte> bytes) {
        return bytes[0] == filler && std::memcmp(bytes.data(), bytes.data() + 1, bytes.size() - 1) == 0;
    }

    std::vector<std::byte> storage_;
    std::span<std::byte> bytes_;
};

} // namespace tern::test
