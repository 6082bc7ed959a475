// An endpoint's counters.
#pragma once

#include <cstdint>

namespace tern {

struct Stats {
#define TERN_STAT(name, help) std::uint64_t name = 0;
#include "base/stats.def"
#undef TERN_STAT
};

} // namespace tern
