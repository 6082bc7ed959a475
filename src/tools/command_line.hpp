// The conventions of a command line. CLI11 is slow to compile: include this in one file of a command.
#pragma once

#include "base/units.hpp"
#include "tools/command.hpp"

#include <CLI/CLI.hpp>
#include <fmt/core.h>

namespace tern::tools {

// Adds --version and parses. Throws Exit after the help, the version or a mistake has been shown.
inline void parse_command_line(CLI::App& app, int argc, char** argv) {
    app.set_version_flag("-V,--version", app.get_name() + " (Tern) " + tern_version(),
                         "Print the version and exit");
    app.failure_message([](const CLI::App* failed, const CLI::Error& error) {
        return failed->get_name() + ": " + error.what() + "\nTry '" + failed->get_name() + " --help'.\n";
    });
    try {
        app.parse(argc, argv);
    } catch (const CLI::ParseError& error) {
        throw Exit{app.exit(error) == 0 ? exit_success : exit_usage};
    }
}

// An option that takes a time within bounds, spelt as in a setting.
inline CLI::Option* add_time(CLI::App& app, const std::string& names, Duration& time, Duration least,
                             Duration most, const std::string& help) {
    const auto store = [=, &time](const std::string& text) {
        const std::optional<Duration> parsed = parse_duration(text);
        if (!parsed || *parsed < least || *parsed > most)
            throw CLI::ValidationError(names.substr(names.find("--")),
                                       fmt::format("\"{}\" is not a time from {} to {}", text,
                                                   print_duration(least), print_duration(most)));
        time = *parsed;
    };
    return app
        .add_option_function<std::string>(names, store, fmt::format("{} ({})", help, print_duration(time)))
        ->type_name("TIME");
}

} // namespace tern::tools
