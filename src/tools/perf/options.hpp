// tern-perf's command line.
#pragma once

#include "base/clock.hpp"
#include "tools/perf/case.hpp"
#include "tools/perf/payload.hpp"

namespace tern::tools::perf {

enum class Format : std::uint8_t { table, csv, json };

struct Options {
    std::vector<Case> cases;
    std::array<int, 2> ranks{0, 1}; // the first one sends, times and reports
    Duration time = 200ms;
    Check check = Check::ends;
    bool register_memory = false;
    Format format = Format::table;
    std::string chart; // a path, or empty
    bool quiet = false;
};

// Throws Exit if there is nothing more to do.
Options parse_options(int argc, char** argv);

} // namespace tern::tools::perf
