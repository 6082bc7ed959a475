// tern-perf: measures Tern between two ranks of a job.
#include "tools/command.hpp"
#include "tools/perf/chart.hpp"
#include "tools/perf/measure.hpp"
#include "tools/perf/report.hpp"

#include <fmt/core.h>

namespace tern::tools::perf {
namespace {

Run describe_run(tern_endpoint_t* endpoint, std::array<int, 2> ranks) {
    const tern_peer_info_t follower = peer_info(endpoint, ranks[1]);
    return {ranks, {peer_info(endpoint, ranks[0]).host, follower.host}, follower.transport, {}};
}

void lead(Partner follower, const Options& options) {
    if (!options.chart.empty()) check_chart(options.chart);
    Run run = describe_run(follower.endpoint, options.ranks);
    for (const Case& measured : options.cases) {
        // A table shows its own progress.
        if (options.format != Format::table && !options.quiet)
            fmt::print(stderr, "[{}/{}] {} {}\n", run.results.size() + 1, options.cases.size(),
                       traits_of(measured.test).name, label_of(measured));
        run.results.push_back(measure(follower, measured, options));
        if (options.format == Format::table) print_table_row(run);
        if (options.format == Format::csv) print_csv_row(run);
        flush_output();
    }
    dismiss(follower);
    if (options.format == Format::json) print_json(run);
    if (!options.chart.empty()) draw_chart(run, options.chart);
}

int run_job(const Options& options) {
    tern_endpoint_t* endpoint = nullptr;
    require(tern_init(nullptr, &endpoint));
    const int rank = tern_rank(endpoint);
    const int size = tern_size(endpoint);
    const auto [leader, follower] = options.ranks;

    const bool fits = std::max(leader, follower) < size;
    if (!fits && size == 1)
        fmt::print(stderr,
                   "tern-perf: it takes two ranks; start it with a launcher: ternrun -n 2 tern-perf\n");
    else if (!fits && rank == 0)
        fmt::print(stderr, "tern-perf: --ranks: this job's ranks are 0 to {}\n", size - 1);

    if (fits && rank == leader) lead({endpoint, follower}, options);
    if (fits && rank == follower) follow({endpoint, leader});
    flush_output();
    require(tern_finalize(endpoint));
    return fits ? exit_success : exit_usage;
}

} // namespace
} // namespace tern::tools::perf

int main(int argc, char** argv) {
    using namespace tern::tools;
    return run_command("tern-perf", [&] { return perf::run_job(perf::parse_options(argc, argv)); });
}
