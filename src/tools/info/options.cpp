#include "tools/info/options.hpp"

#include "tools/command_line.hpp"

namespace tern::tools::info {

Options parse_options(int argc, char** argv) {
    Options options;
    auto& [settings, devices, checks] = options.sections;

    CLI::App app("Shows Tern's settings, the devices that it would use, and what to fix on this host.\n",
                 "tern-info");
    app.footer("Example: ternrun -n 4 tern-info --job");
    const std::array sections{app.add_flag("-s,--settings", settings, "Show the settings"),
                              app.add_flag("-d,--devices", devices, "Show the devices and interfaces"),
                              app.add_flag("-c,--check", checks, "Check the host and the environment")};
    CLI::Option* job = app.add_flag("-j,--job", options.job, "Under a launcher, try every pair of ranks");
    add_time(app, "-t,--timeout", options.timeout, 100ms, 1h, "Silence after which a pair counts as broken")
        ->needs(job);
    app.add_flag("--json", options.json, "Print JSON");
    app.callback([&] {
        for (const CLI::Option* section : sections)
            if (options.job && section->count() != 0) throw CLI::ExcludesError("--job", section->get_name());
    });
    parse_command_line(app, argc, argv);

    if (!settings && !devices && !checks) options.sections = {true, true, true};
    return options;
}

} // namespace tern::tools::info
