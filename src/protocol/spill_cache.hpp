// Buffers for the payloads of unexpected messages.
#pragma once

#include <memory>
#include <vector>

namespace tern {

// The allocator gives a drained queue's pages back to the kernel, and a program's next burst would fault them
// all in again. So freed buffers of the length last asked for are kept. Together with those in use, they
// never take more than those in use once did.
class SpillCache {
public:
    using Buffer = std::unique_ptr<std::byte[]>; // NOLINT(*-avoid-c-arrays)

    // Null if there is no memory.
    Buffer acquire(std::size_t length) {
        if (length != length_) clear();
        length_ = length;
        if (spare_.empty()) return Buffer(new (std::nothrow) std::byte[length]);
        Buffer buffer = std::move(spare_.back());
        spare_.pop_back();
        return buffer;
    }

    void release(Buffer buffer, std::size_t length) {
        if (length == length_) spare_.push_back(std::move(buffer));
    }

    void clear() { spare_.clear(); }

private:
    std::size_t length_ = 0;
    std::vector<Buffer> spare_;
};

} // namespace tern
