// The clock of a network whose polls and sends make no system call, so that reading the time would be much
// of their cost. Under some hypervisors it is a system call itself.
#pragma once

#include "base/clock.hpp"

namespace tern::verbs {

// Clock::now(), carried forward by the processor's cycle counter for a fraction of a millisecond at a time.
// So a counter that jumps, or differs between cores, cannot put it far out. On one thread it never goes back.
Time quick_now();

} // namespace tern::verbs
