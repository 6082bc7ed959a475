// Memory that the adapter may touch, and the limit on it.
#pragma once

#include "base/bytes.hpp"
#include "base/locked_memory.hpp"
#include "verbs/port.hpp"

namespace tern::verbs {

using Region = Owned<ibv_mr, ibv_dereg_mr>;

// Null, with errno set, if the buffer cannot be registered.
Region register_region(const Port& port, Bytes buffer, unsigned access);

// Pages of the library's own, registered for local use.
class PinnedPages {
public:
    PinnedPages(const Port& port, std::size_t size);

    [[nodiscard]] std::byte* data() const { return pages_.get(); }
    [[nodiscard]] std::uint32_t key() const { return region_->lkey; }

private:
    struct Unmapper {
        std::size_t size;
        void operator()(std::byte* pages) const;
    };

    std::unique_ptr<std::byte, Unmapper> pages_;
    Region region_;
};

} // namespace tern::verbs
