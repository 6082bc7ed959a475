// Where this process runs, from hwloc.
#pragma once

#include <string>
#include <vector>

namespace tern::boot {

// For each verbs device or network interface, how far it is from this process's cores: lower is nearer.
// Loads the topology only when there is a choice to make.
std::vector<unsigned> device_distances(const std::vector<std::string>& devices);

} // namespace tern::boot
