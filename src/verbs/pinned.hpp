// Memory that the adapter may touch, and the limit on it.
#pragma once

#include "base/bytes.hpp"
#include "base/locked_memory.hpp"
#include "verbs/port.hpp"

namespace tern::verbs {

using Region = Owned<ibv_mr, ibv_dereg_mr>;

inline constexpr unsigned read_locally = 0;
inline constexpr unsigned read_remotely = IBV_ACCESS_REMOTE_READ;
inline constexpr unsigned write_locally = IBV_ACCESS_LOCAL_WRITE;
inline constexpr unsigned write_remotely = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE;

std::size_t page_size();

// Null, with errno set, if the buffer cannot be registered.
Region register_region(const Port& port, Bytes buffer, unsigned access);

// Pages of the library's own, which start as zeros.
class PinnedPages {
public:
    PinnedPages(const Port& port, std::size_t size, unsigned access = write_locally);

    [[nodiscard]] std::byte* data() const { return pages_.get(); }
    [[nodiscard]] std::uint32_t key() const { return region_->lkey; }
    [[nodiscard]] std::uint32_t remote_key() const { return region_->rkey; }

private:
    struct Unmapper {
        std::size_t size;
        void operator()(std::byte* pages) const;
    };

    std::unique_ptr<std::byte, Unmapper> pages_;
    Region region_;
};

} // namespace tern::verbs
