// ternrun's command line.
#pragma once

#include "base/clock.hpp"

#include <cstdint>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

namespace tern::run {

// Why ternrun cannot run the job, and the status that it exits with.
struct Refusal : std::runtime_error {
    static constexpr int usage = 2;
    static constexpr int not_executable = 126;
    static constexpr int not_found = 127;

    explicit Refusal(const std::string& message, int exit_status = usage)
        : runtime_error(message), status(exit_status) {}
    int status;
};

// A part of the machine.
enum class Level : std::uint8_t { none, hwthread, core, l2cache, l3cache, numa, package };

struct Program {
    unsigned ranks = 0; // 0 for one on each core
    std::vector<std::string> command;
    std::vector<std::string> variables; // NAME=value; the last of a name counts
    std::string directory;
};

struct Options {
    static constexpr unsigned most_ranks = 4096;

    std::vector<Program> programs;
    std::optional<Level> bind_to;
    std::optional<Level> map_by;
    std::optional<unsigned> cpus_per_rank;
    std::optional<Duration> timeout;
    Duration grace = 2s;
    bool keep_going = false;
    bool tag_output = false;
    bool report_bindings = false;

    [[nodiscard]] unsigned ranks() const;

    // Nothing if it was asked for --help or --version, and has answered.
    static std::optional<Options> parse(int argc, char** argv);
};

} // namespace tern::run
