// Objects of one type, recycled without the allocator. They keep their addresses, and die with the pool.
#pragma once

#include <array>
#include <memory>
#include <utility>
#include <vector>

namespace tern {

// An object is constructed once, and keeps its contents between uses. The spare ones are on a stack: a list
// through them would make each acquisition wait for the cache miss of the one before.
template <typename T>
class Pool {
public:
    // Whether acquire() needs no memory.
    [[nodiscard]] bool has_spare() const { return top_ != stack_.data(); }

    T& acquire() {
        if (!has_spare()) [[unlikely]]
            grow();
        return **--top_;
    }

    void release(T& object) { *top_++ = &object; }

private:
    static constexpr std::size_t chunk_size = 16 * 1024 / sizeof(T);
    using Chunk = std::array<T, chunk_size>;

    [[gnu::cold, gnu::noinline]] void grow() {
        stack_.resize((chunks_.size() + 1) * chunk_size);
        top_ = stack_.data();
        Chunk& chunk = *chunks_.emplace_back(std::make_unique<Chunk>());
        for (auto object = chunk.rbegin(); object != chunk.rend(); ++object) release(*object);
    }

    T** top_ = nullptr;
    std::vector<T*> stack_; // with room for every object
    std::vector<std::unique_ptr<Chunk>> chunks_;
};

} // namespace tern
