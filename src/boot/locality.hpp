// How near this process runs to each device.
#pragma once

#include <string>
#include <vector>

namespace tern::boot {

// For each verbs device or network interface, how far it is from this process's cores: lower is nearer.
// It reads a few files for each, as hwloc's own helpers do, and never loads the topology: that takes
// seconds when hundreds of ranks do it at once.
std::vector<unsigned> device_distances(const std::vector<std::string>& devices,
                                       const std::string& sysfs = "/sys");

} // namespace tern::boot
