// TERN_FAULTS, applied to what any link sends.
#pragma once

#include "base/faults.hpp"
#include "base/link.hpp"

#include <memory>

namespace tern::reliable {

// The link itself if the faults leave this rail alone.
std::unique_ptr<Link> with_faults(std::unique_ptr<Link> link, const Faults& faults, std::size_t rail,
                                  Time (*clock)());

} // namespace tern::reliable
