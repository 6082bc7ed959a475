#include "verbs/registry.hpp"

#include <algorithm>

namespace tern::verbs {

SharedRegion Registry::make(std::size_t rail, Bytes bytes, unsigned access) {
    const Port& port = rails_[rail]->port();
    Region region = register_region(port, bytes, access);
    if (!region && !std::exchange(reported_, true))
        port.context().log(LogLevel::info,
                           "{} cannot register {} bytes ({}); such data may be copied: see ulimit -l",
                           port.name(), bytes.size(), std::generic_category().message(errno));
    return region;
}

SharedRegion Registry::cover(std::size_t rail, Bytes window, unsigned access) {
    if (const auto after = kept_.upper_bound(window.data()); after != kept_.begin()) {
        const auto& [start, kept] = *std::prev(after);
        const auto offset =
            reinterpret_cast<std::uintptr_t>(window.data()) - reinterpret_cast<std::uintptr_t>(start);
        if (offset + window.size() <= kept.size && (access & ~kept.access) == 0) return kept.regions[rail];
    }
    return make(rail, window, access);
}

void Registry::keep(Bytes buffer) {
    // Read-only memory can still be sent from.
    for (const unsigned access : {write_remotely | read_remotely, read_remotely}) {
        Kept kept{buffer.size(), access};
        for (std::size_t rail = 0; rail < rails_.size(); ++rail)
            kept.regions.push_back(make(rail, buffer, access));
        if (std::ranges::contains(kept.regions, SharedRegion())) continue;
        kept_[buffer.data()] = std::move(kept);
        return;
    }
}

} // namespace tern::verbs
