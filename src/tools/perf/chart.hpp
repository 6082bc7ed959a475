// The results as a picture, drawn by gnuplot.
#pragma once

#include "tools/perf/case.hpp"

namespace tern::tools::perf {

// The gnuplot terminal for a file of this name; null if there is none.
const char* chart_terminal(const std::string& path);

// Throws now what would otherwise spoil a long run at its end.
void check_chart(const std::string& path);

void draw_chart(const Run& run, const std::string& path);

} // namespace tern::tools::perf
