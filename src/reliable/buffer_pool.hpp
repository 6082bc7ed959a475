// Packet buffers of one size, made on demand.
#pragma once

#include <cstddef>
#include <memory>
#include <vector>

namespace tern::reliable {

// Buffers that are taken one after another tend to be adjacent, so that a link can pass a run of full
// packets to the kernel as one piece.
class BufferPool {
public:
    BufferPool(std::size_t buffer_size, std::size_t limit_bytes)
        : buffer_size_(buffer_size), limit_(limit_bytes / buffer_size) {}

    [[nodiscard]] std::size_t buffer_size() const { return buffer_size_; }

    // The limit is for the caller to keep: it goes past it where nothing could move otherwise.
    [[nodiscard]] bool exhausted() const { return in_use() >= limit_; }

    std::byte* take() {
        if (!returned_.empty()) {
            std::byte* buffer = returned_.back();
            returned_.pop_back();
            return buffer;
        }
        if (issued_ == slabs_.size() * slab_buffers) {
            // So that give() never allocates.
            if (returned_.capacity() < issued_ + slab_buffers) returned_.reserve(2 * issued_ + slab_buffers);
            slabs_.push_back(std::make_unique_for_overwrite<std::byte[]>(slab_buffers * buffer_size_));
        }
        const std::size_t index = issued_++;
        return &slabs_[index / slab_buffers][index % slab_buffers * buffer_size_];
    }

    // The bytes stay as they are until the next take() or trim().
    void give(std::byte* buffer) {
        returned_.push_back(buffer);
        if (in_use() == 0) {
            returned_.clear();
            issued_ = 0;
        }
    }

    // Frees what was made beyond the limit, if nothing is in use.
    void trim() {
        const std::size_t kept = limit_ / slab_buffers + 1;
        if (issued_ != 0 || slabs_.size() <= kept) return;
        slabs_.resize(kept);
        returned_ = std::vector<std::byte*>();
        returned_.reserve(kept * slab_buffers);
    }

private:
    static constexpr std::size_t slab_buffers = 128;

    [[nodiscard]] std::size_t in_use() const { return issued_ - returned_.size(); }

    std::size_t buffer_size_;
    std::size_t limit_;
    std::size_t issued_ = 0; // the slabs' buffers from here on are free, and in order
    std::vector<std::byte*> returned_;
    std::vector<std::unique_ptr<std::byte[]>> slabs_;
};

} // namespace tern::reliable
