// tern-info's command line.
#pragma once

#include "base/clock.hpp"

namespace tern::tools::info {

struct Sections {
    bool settings = false;
    bool devices = false;
    bool checks = false;
};

struct Options {
    Sections sections;
    bool json = false;
    bool job = false;
    Duration timeout = 10s;
};

// Throws Exit if there is nothing more to do.
Options parse_options(int argc, char** argv);

} // namespace tern::tools::info
