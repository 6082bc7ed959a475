#include "verbs/pinned.hpp"

#include <sys/mman.h>
#include <unistd.h>

namespace tern::verbs {

std::size_t page_size() { return static_cast<std::size_t>(::sysconf(_SC_PAGESIZE)); }

Region register_region(const Port& port, Bytes buffer, unsigned access) {
    // In parentheses, since the macro of this name serves only to pass on optional flags.
    Region region((ibv_reg_mr)(port.domain(), const_cast<std::byte*>(buffer.data()), buffer.size(),
                               static_cast<int>(access)));
    if (region) ++port.context().stats.memory_registrations;
    return region;
}

PinnedPages::PinnedPages(const Port& port, std::size_t size, unsigned access) : pages_(nullptr, {size}) {
    void* pages = ::mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    succeed(pages == MAP_FAILED ? errno : 0, "map packet buffers");
    pages_.reset(static_cast<std::byte*>(pages));
    // A child has no use for them, and a fork would have to copy each.
    ::madvise(pages, size, MADV_DONTFORK);
    region_ = register_region(port, {data(), size}, access);
    made(region_.get(), "register packet buffers");
}

void PinnedPages::Unmapper::operator()(std::byte* pages) const { ::munmap(pages, size); }

} // namespace tern::verbs
