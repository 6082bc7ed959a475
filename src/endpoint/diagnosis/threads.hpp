// How many threads could call Tern.
#pragma once

#include <cstddef>

namespace tern::diagnosis {

// Whether the process has exactly so many threads beside the helpers of its endpoints. False if /proc does
// not tell.
bool process_has_threads(std::size_t count);

} // namespace tern::diagnosis
