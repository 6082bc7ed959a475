// The memory that an address, a count and a datatype describe.
#pragma once

#include "mpi/datatype.hpp"

#include <array>
#include <memory>
#include <span>

namespace tern::mpi {

struct Buffer {
    std::byte* data = nullptr;
    std::size_t bytes = 0;
    const TypeMap* scattered = nullptr; // null if the bytes lie together at `data`

    void pack(std::byte* packed) const;
    void unpack(std::span<const std::byte> packed) const;
};

template <typename T>
Buffer bytes_of(T* first, std::size_t count = 1) {
    return {reinterpret_cast<std::byte*>(first), count * sizeof(T)};
}

// Fails as a receive would if `to` is too small.
void copy(const Buffer& from, const Buffer& to);

inline Buffer contiguous_buffer(const void* address, MPI_Count bytes) {
    if (number(address) <= number(MPI_IN_PLACE)) [[unlikely]] {
        if (bytes > 0)
            fail(MPI_ERR_BUFFER, "the buffer is {}",
                 address ? "MPI_IN_PLACE, which is not allowed here" : "a null pointer");
    }
    return {displaced(address, 0), static_cast<std::size_t>(bytes)};
}

inline Buffer buffer(const void* address, MPI_Count count, const TypeMap& type) {
    const MPI_Count bytes = product(not_negative(count, "the count"), type.size);
    if (bytes == 0) return {};
    const Buffer first = contiguous_buffer(displaced(address, type.true_bounds.lower), bytes);
    if (type.run.is_block() && (count == 1 || type.extent() == type.size)) return first;
    return {displaced(address, 0), first.bytes, &type};
}

// For a type whose scalar_size is not 0.
[[gnu::always_inline]] inline Buffer scalars(const void* address, MPI_Count count, MPI_Datatype type) {
    return contiguous_buffer(address, product(not_negative(count, "the count"), scalar_size(type)));
}

inline Buffer buffer(const void* address, MPI_Count count, MPI_Datatype type) {
    if (scalar_size(type) > 0) return scalars(address, count, type);
    if (count == 0 && type == MPI_DATATYPE_NULL) return {}; // as other libraries allow
    return buffer(address, count, committed(type));
}

// Uninitialized room for the length of a call: on the stack, unless it is large.
template <typename T, std::size_t local_count>
class Scratch {
public:
    explicit Scratch(std::size_t count) : heap_(count > local_count ? new T[count] : nullptr) {}

    [[nodiscard]] T* data() { return heap_ ? heap_.get() : local_.data(); }
    T& operator[](std::size_t index) { return data()[index]; }

private:
    std::unique_ptr<T[]> heap_;
    alignas(std::max_align_t) std::array<T, local_count> local_;
};

using Bytes = Scratch<std::byte, 2048>;

// A buffer as contiguous bytes: the buffer itself, or a stand-in for a scattered one.
class Image {
public:
    explicit Image(const Buffer& buffer) : buffer_(buffer), copy_(buffer.scattered ? buffer.bytes : 0) {}

    [[nodiscard]] std::byte* data() { return buffer_.scattered ? copy_.data() : buffer_.data; }
    [[nodiscard]] Buffer whole() { return {data(), buffer_.bytes}; }

    Image& load() {
        if (buffer_.scattered) buffer_.pack(copy_.data());
        return *this;
    }

    void store(std::size_t limit = SIZE_MAX) {
        if (buffer_.scattered) buffer_.unpack({copy_.data(), std::min(limit, buffer_.bytes)});
    }

private:
    Buffer buffer_;
    Bytes copy_;
};

} // namespace tern::mpi
