#include "tools/perf/report.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

namespace tern::tools::perf {
namespace {

// At least four significant digits where they fit, and never an exponent.
std::string shown(double figure) {
    const int decimals =
        figure == 0 ? 0 : std::clamp(3 - static_cast<int>(std::floor(std::log10(figure))), 0, 6);
    return fmt::format("{:.{}f}", figure, decimals);
}

} // namespace

std::string route_of(const Run& run) {
    return fmt::format("rank {} to rank {} over {}", run.ranks[0], run.ranks[1], run.transport);
}

std::string label_of(const Case& measured) {
    if (traits_of(measured.test).by_depth) return std::to_string(measured.depth);
    constexpr std::array units{"B", "KiB", "MiB", "GiB"};
    std::size_t unit = 0;
    std::size_t amount = measured.size;
    for (; amount != 0 && amount % 1024 == 0 && unit + 1 < units.size(); ++unit) amount /= 1024;
    return fmt::format("{} {}", amount, units[unit]);
}

void print_table_row(const Run& run) {
    const Result& result = run.results.back();
    const TestTraits& traits = traits_of(result.measured.test);
    const bool first = run.results.size() == 1;
    if (first) {
        const auto& [from, to] = run.hosts;
        fmt::print("{}, {}\n", route_of(run),
                   from == to ? "on " + from : fmt::format("from {} to {}", from, to));
    }
    if (first || run.results.rbegin()[1].measured.test != result.measured.test) {
        fmt::print("\n{} ({}): {}\n{:>10}", traits.name, traits.unit, traits.meaning,
                   traits.by_depth ? "depth" : "size");
        for (const char* name : figure_names) fmt::print(" {:>9}", name);
        fmt::print("\n");
    }
    fmt::print("{:>10}", label_of(result.measured));
    for (const double figure : result.figures) fmt::print(" {:>9}", shown(figure));
    fmt::print("\n");
}

void print_csv_row(const Run& run) {
    if (run.results.size() == 1) {
        fmt::print("test,transport,size,depth,rounds,unit");
        for (const char* name : figure_names) fmt::print(",{}", name);
        fmt::print("\n");
    }
    const auto& [measured, rounds, figures] = run.results.back();
    const TestTraits& traits = traits_of(measured.test);
    fmt::print("{},{},{},{},{},{}", traits.name, run.transport, measured.size, measured.depth, rounds,
               traits.unit);
    for (const double figure : figures) fmt::print(",{:.6g}", figure);
    fmt::print("\n");
}

} // namespace tern::tools::perf
