// Registration of users' buffers. Nothing is cached, so nothing can go stale: a region is either made for
// one window and dies with it, or lies in a buffer that the program has promised to keep.
#pragma once

#include "verbs/rail.hpp"

namespace tern::verbs {

using SharedRegion = std::shared_ptr<ibv_mr>;

class Registry {
public:
    explicit Registry(std::span<Rail* const> rails) : rails_(rails) {}

    // Null if the window cannot be registered.
    SharedRegion cover(std::size_t rail, Bytes window, unsigned access);

    // A buffer that cannot be registered whole is registered window by window, like any other.
    void keep(Bytes buffer);
    void release(const std::byte* start) { kept_.erase(start); }

private:
    struct Kept {
        std::size_t size;
        unsigned access;
        std::vector<SharedRegion> regions; // by rail
    };

    SharedRegion make(std::size_t rail, Bytes bytes, unsigned access);

    std::span<Rail* const> rails_;
    std::map<const std::byte*, Kept> kept_;
    bool reported_ = false;
};

} // namespace tern::verbs
