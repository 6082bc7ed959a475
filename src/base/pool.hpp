// Objects of one type, recycled without the allocator. They keep their addresses, and die with the pool.
#pragma once

#include <array>
#include <memory>
#include <utility>
#include <vector>

namespace tern {

// An object is constructed once, and keeps its contents between uses. T has a member `T* next_free`.
template <typename T>
class Pool {
public:
    // Whether acquire() needs no memory.
    [[nodiscard]] bool has_spare() const { return free_ != nullptr; }

    T& acquire() {
        if (free_ == nullptr) [[unlikely]]
            grow();
        T& object = *free_;
        free_ = object.next_free;
        return object;
    }

    void release(T& object) {
        object.next_free = free_;
        free_ = &object;
    }

private:
    using Chunk = std::array<T, 128>;

    [[gnu::cold, gnu::noinline]] void grow() {
        Chunk& chunk = *chunks_.emplace_back(std::make_unique<Chunk>());
        for (auto object = chunk.rbegin(); object != chunk.rend(); ++object) release(*object);
    }

    T* free_ = nullptr;
    std::vector<std::unique_ptr<Chunk>> chunks_;
};

} // namespace tern
