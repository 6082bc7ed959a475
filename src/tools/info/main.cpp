// tern-info: explains a host, or a job.
#include "tools/command.hpp"
#include "tools/info/prober.hpp"
#include "tools/info/report.hpp"

#include <fmt/core.h>

#include <memory>

namespace tern::tools::info {
namespace {

int explain_host(const Options& options) {
    tern_survey_t* made = nullptr;
    require(tern_inspect(nullptr, &made));
    const std::unique_ptr<tern_survey_t, decltype(&tern_free_survey)> survey(made, tern_free_survey);
    if (options.json)
        print_json(*survey, options.sections);
    else
        print_text(*survey, options.sections);

    flush_output();

    int status = exit_success;
    for (const tern_check_t& check : std::span(survey->checks, survey->check_count)) {
        if (check.verdict != TERN_VERDICT_ERROR) continue;
        status = exit_failure;
        if (!options.sections.checks) fmt::print(stderr, "tern-info: {}\n", check.finding);
    }
    return status;
}

int explain_job(const Options& options) {
    const std::string timeout = fmt::format("TERN_PEER_TIMEOUT={}ns", options.timeout.count());
    tern_endpoint_t* endpoint = nullptr;
    require(tern_init(std::array<const char*, 2>{timeout.c_str()}.data(), &endpoint));
    if (tern_size(endpoint) == 1) {
        fmt::print(stderr, "tern-info: --job takes two ranks or more; start it with a launcher: ternrun -n 2 "
                           "tern-info --job\n");
        require(tern_finalize(endpoint));
        return exit_usage;
    }

    Prober prober(endpoint, options.timeout);
    if (const std::optional<JobMap> map = prober.map_job()) {
        if (options.json)
            print_json(*map);
        else
            print_text(*map);
        flush_output();
        // With no reason, which a launcher could put in the middle of the report.
        if (map->broken_pairs() != 0) tern_abort(endpoint, exit_failure, "");
    }
    require(tern_finalize(endpoint));
    return exit_success;
}

} // namespace
} // namespace tern::tools::info

int main(int argc, char** argv) {
    using namespace tern::tools;
    return run_command("tern-info", [&] {
        const info::Options options = info::parse_options(argc, argv);
        return options.job ? info::explain_job(options) : info::explain_host(options);
    });
}
