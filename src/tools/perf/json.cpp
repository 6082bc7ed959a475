#include "tools/json.hpp"

#include "tools/perf/report.hpp"

#include <tern/tern.h>

#include <ranges>

namespace tern::tools::perf {

void print_json(const Run& run) {
    Json results = Json::array();
    for (const auto& [measured, rounds, figures] : run.results) {
        const TestTraits& traits = traits_of(measured.test);
        Json& result = results.emplace_back(Json{{"test", traits.name},
                                                 {"size", measured.size},
                                                 {"depth", measured.depth},
                                                 {"rounds", rounds},
                                                 {"unit", traits.unit}});
        for (const auto [name, figure] : std::views::zip(figure_names, figures)) result[name] = figure;
    }
    print_document({{"version", tern_version()},
                    {"ranks", run.ranks},
                    {"hosts", run.hosts},
                    {"transport", run.transport},
                    {"results", results}});
}

} // namespace tern::tools::perf
