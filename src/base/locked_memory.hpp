// How much memory this process may pin.
#pragma once

#include <cstddef>

namespace tern {

// What registrations and hardware queues count against: RLIMIT_MEMLOCK, or SIZE_MAX if that does not apply.
std::size_t locked_memory_limit();

} // namespace tern
