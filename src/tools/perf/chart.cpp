#include "tools/perf/chart.hpp"

#include "tools/perf/report.hpp"

#include <fmt/core.h>
#include <spawn.h>
#include <strings.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <memory>
#include <span>
#include <stdexcept>
#include <system_error>

namespace tern::tools::perf {
namespace {

using Results = std::span<const Result>;
using File = std::unique_ptr<std::FILE, decltype([](std::FILE* file) { std::fclose(file); })>;

File owned(std::FILE* file, const std::string& purpose) {
    if (file == nullptr) throw std::system_error(errno, std::generic_category(), "cannot " + purpose);
    return File(file);
}

File open_chart(const std::string& path, const char* mode) {
    return owned(std::fopen(path.c_str(), mode), "write " + path);
}

// The picture goes to gnuplot's standard output, so that no file name becomes part of a script.
void run_gnuplot(const std::string& script, std::FILE* picture) {
    const File input = owned(std::tmpfile(), "make a temporary file");
    fmt::print(input.get(), "{}", script);
    std::rewind(input.get());

    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, fileno(input.get()), STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, fileno(picture), STDOUT_FILENO);
    std::string program = "gnuplot";
    std::array<char*, 2> arguments{program.data()};
    pid_t child = 0;
    const int error = posix_spawnp(&child, program.c_str(), &actions, nullptr, arguments.data(), environ);
    posix_spawn_file_actions_destroy(&actions);
    if (error != 0)
        throw std::system_error(error, std::generic_category(),
                                "a chart needs gnuplot (the Debian package gnuplot-nox)");

    int status = 0;
    if (TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) < 0 || status != 0)
        throw std::runtime_error("gnuplot could not draw the chart");
}

// The axis is logarithmic, so an empty message stands one step before a single byte.
double position_of(const Case& measured) {
    return std::max(0.5,
                    static_cast<double>(traits_of(measured.test).by_depth ? measured.depth : measured.size));
}

std::string panel_of(Results series) {
    std::vector<Result> results(series.begin(), series.end());
    std::ranges::sort(results, {}, [](const Result& result) { return position_of(result.measured); });
    const Test test = results.front().measured.test;
    const TestTraits& traits = traits_of(test);

    constexpr std::size_t most_labels = 6;
    const std::size_t label_step = (results.size() + most_labels - 1) / most_labels;
    std::string labels;
    std::string points;
    for (std::size_t index = 0; index < results.size(); ++index) {
        const auto& [measured, rounds, figures] = results[index];
        if (index % label_step == 0)
            labels +=
                fmt::format("{}'{}' {}", index == 0 ? "" : ", ", label_of(measured), position_of(measured));
        points += fmt::format("{}", position_of(measured));
        for (const double figure : figures) points += fmt::format(" {}", figure);
        points += '\n';
    }

    const char* scale = test == Test::latency ? "set logscale y; set yrange [*:*]"
                        : *traits.unit == '%' ? "unset logscale y; set yrange [0:105]"
                                              : "unset logscale y; set yrange [0:1e-9<*]";
    std::string script = fmt::format("$points << END\n{}END\nset title '{}'\nset xlabel '{}'\nset ylabel "
                                     "'{}'\nset xtics ({})\nset xrange [{}:{}]\n{}\nplot ",
                                     points, traits.name, traits.by_depth ? "depth" : "message size",
                                     traits.unit, labels, position_of(results.front().measured) / 1.5,
                                     position_of(results.back().measured) * 1.5, scale);
    for (const std::string_view name : {"mean", "p50", "p99"})
        script += fmt::format(
            "$points using 1:{} with linespoints linewidth 2 pointtype 7 pointsize 0.5 title '{}', ",
            std::ranges::find(figure_names, name) - figure_names.begin() + 2, name);
    return script + '\n';
}

} // namespace

const char* chart_terminal(const std::string& path) {
    const char* extension = path.c_str() + std::min(path.rfind('.'), path.size());
    if (strcasecmp(extension, ".png") == 0) return "pngcairo";
    if (strcasecmp(extension, ".svg") == 0) return "svg";
    if (strcasecmp(extension, ".pdf") == 0) return "pdfcairo";
    return nullptr;
}

void check_chart(const std::string& path) {
    run_gnuplot(fmt::format("set terminal {}\n", chart_terminal(path)), open_chart("/dev/null", "we").get());
    open_chart(path, "ae");
}

void draw_chart(const Run& run, const std::string& path) {
    std::string panels;
    int count = 0;
    for (auto first = run.results.begin(); first != run.results.end(); ++count) {
        const auto last = std::find_if(first, run.results.end(), [&](const Result& result) {
            return result.measured.test != first->measured.test;
        });
        panels += panel_of({first, last});
        first = last;
    }

    const int columns = count == 4 ? 2 : std::min(count, 3);
    const int rows = (count + columns - 1) / columns;
    const std::string_view terminal = chart_terminal(path);
    const int scale = terminal == "pdfcairo" ? 1 : 100; // inches, or pixels
    run_gnuplot(fmt::format("set terminal {} size {},{} noenhanced background 'white'\n"
                            "set grid\nset key below height 1\nset logscale x 2\nset multiplot layout {},{} "
                            "title 'Tern, {}'\n"
                            "{}unset multiplot\n",
                            terminal, 6 * columns * scale, 4 * rows * scale, rows, columns, route_of(run),
                            panels),
                open_chart(path, "we").get());
}

} // namespace tern::tools::perf
