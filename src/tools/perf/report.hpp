// The results as text.
#pragma once

#include "tools/perf/case.hpp"

namespace tern::tools::perf {

// Such as "rank 0 to rank 1 over shm".
std::string route_of(const Run& run);
// Such as "64 KiB", or "4096" for a depth.
std::string label_of(const Case& measured);

// These print the run's newest result, after any heading that it needs.
void print_table_row(const Run& run);
void print_csv_row(const Run& run);

void print_json(const Run& run);

} // namespace tern::tools::perf
