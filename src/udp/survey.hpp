// What the UDP transport finds on this host.
#pragma once

#include "base/settings.hpp"
#include "base/survey.hpp"

namespace tern::udp {

// Every interface, best first. Opens no port. Throws Error if none is usable, or TERN_DEVICES is wrong.
std::vector<DeviceReport> survey(const Settings& settings);

} // namespace tern::udp
