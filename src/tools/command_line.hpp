// The conventions of a command line. CLI11 is slow to compile: include this in one file of a command.
#pragma once

#include "tools/command.hpp"

#include <CLI/CLI.hpp>

namespace tern::tools {

// Adds --version and parses. Throws Exit after the help, the version or a mistake has been shown.
inline void parse_command_line(CLI::App& app, int argc, char** argv) {
    app.set_version_flag("-V,--version", app.get_name() + " " + tern_version(), "Print the version and exit");
    app.failure_message([](const CLI::App* failed, const CLI::Error& error) {
        return failed->get_name() + ": " + error.what() + "\nTry '" + failed->get_name() + " --help'.\n";
    });
    try {
        app.parse(argc, argv);
    } catch (const CLI::ParseError& error) {
        throw Exit{app.exit(error) == 0 ? exit_success : exit_usage};
    }
}

// Turns "200ms" or "1.5" into seconds, and refuses what lies outside the bounds.
inline CLI::Validator seconds_between(double least, double most) {
    const std::map<std::string, double> units{{"us", 1e-6}, {"ms", 1e-3}, {"s", 1}, {"m", 60}, {"min", 60}};
    return {[=, convert = CLI::AsNumberWithUnit(units)](std::string& text) {
                const std::string typed = text;
                double seconds = 0;
                if (convert(text).empty() && CLI::detail::lexical_cast(text, seconds) && seconds >= least &&
                    seconds <= most)
                    return std::string();
                return "\"" + typed + "\" is not a time from " + CLI::detail::to_string(least) + "s to " +
                       CLI::detail::to_string(most) + "s";
            },
            ""};
}

} // namespace tern::tools
