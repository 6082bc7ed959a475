// The leader runs each case for as long as was asked, and tells the follower what to do.
#pragma once

#include "tools/perf/options.hpp"
#include "tools/perf/workload.hpp"

namespace tern::tools::perf {

Result measure(Partner follower, const Case& measured, const Options& options);
void dismiss(Partner follower);

// Returns once it is dismissed.
void follow(Partner leader);

} // namespace tern::tools::perf
