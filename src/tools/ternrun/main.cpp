// ternrun: runs a parallel job on this host.
#include "tools/ternrun/supervisor.hpp"

#include <fmt/core.h>

#include <ranges>

namespace tern::run {
namespace {

Outcome run_job(Options& options) {
    forget_outer_job();
    Processes processes;
    const Machine machine;
    if (options.ranks() == 0) options.programs[0].ranks = machine.capacity(options);
    processes.make_room(options.ranks());
    const std::vector<boot::CpuSet> places = machine.place(options);
    if (options.report_bindings)
        for (const auto& [rank, cpus] : std::views::enumerate(places))
            fmt::print(stderr, "ternrun: rank {} is {}\n", rank,
                       cpus ? "bound to CPUs " + cpu_list(cpus) : "not bound");

    Server server(options, machine);
    processes.overlook(server.pid());
    Output output(options);
    Outcome outcome = Supervisor(options, processes, server, output).run(places);
    processes.release_signals();
    if (!output.finish() && outcome.status == 0) outcome.status = EXIT_FAILURE;
    return outcome;
}

} // namespace
} // namespace tern::run

int main(int argc, char** argv) {
    using namespace tern::run;
    try {
        std::optional<Options> options = Options::parse(argc, argv);
        const Outcome outcome = options ? run_job(*options) : Outcome{};
        // A shell leaves a loop at Ctrl-C only if the command died of it.
        if (outcome.signal == SIGINT) raise(SIGINT);
        return outcome.status;
    } catch (const std::exception& error) {
        fmt::print(stderr, "ternrun: {}\n", error.what());
        const auto* const refusal = dynamic_cast<const Refusal*>(&error);
        return refusal != nullptr ? refusal->status : EXIT_FAILURE;
    }
}
