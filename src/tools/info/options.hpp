// tern-info's command line.
#pragma once

#include <chrono>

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
    std::chrono::milliseconds timeout{};
};

// Throws Exit if there is nothing more to do.
Options parse_options(int argc, char** argv);

} // namespace tern::tools::info
