// Datagram links over UDP.
#pragma once

#include "base/context.hpp"
#include "base/link.hpp"

#include <memory>

namespace tern::udp {

// One link for each interface that TERN_DEVICES names, or for the best one. Fills in `own.udp` and offers the
// transport. Throws Error with the cause if none is usable.
std::vector<std::unique_ptr<Link>> open_links(Context& context, Address& own);

} // namespace tern::udp
