#include "tools/perf/options.hpp"

#include "tools/command_line.hpp"
#include "tools/perf/chart.hpp"

#include <fmt/core.h>
#include <unistd.h>

namespace tern::tools::perf {
namespace {

using Series = std::vector<std::size_t>;

constexpr std::size_t largest_size = std::size_t{1} << 36;
constexpr std::size_t largest_depth = std::size_t{1} << 24;

std::size_t parse_amount(const std::string& option, const std::string& typed, std::size_t least,
                         std::size_t most) {
    const std::optional<std::uint64_t> amount = parse_size(typed);
    if (!amount || *amount < least || *amount > most)
        throw CLI::ValidationError(
            option,
            fmt::format("\"{}\" is not a whole number from {} to {}, such as 8 or 64K", typed, least, most));
    return *amount;
}

// "8,1K,64K..1M": a range doubles from its first value, and ends on its last.
Series parse_series(const std::string& option, const std::string& list, std::size_t least, std::size_t most) {
    Series series;
    for (const std::string& item : CLI::detail::split(list, ',')) {
        const std::size_t dots = item.find("..");
        const std::size_t first = parse_amount(option, item.substr(0, dots), least, most);
        const std::size_t last =
            dots == std::string::npos ? first : parse_amount(option, item.substr(dots + 2), first, most);
        for (std::size_t amount = first; amount < last; amount = std::max<std::size_t>(1, 2 * amount))
            series.push_back(amount);
        series.push_back(last);
    }
    return series;
}

std::vector<Test> parse_tests(const std::vector<std::string>& names) {
    std::vector<Test> tests;
    for (const std::string& typed : names) {
        const std::string name = folded(typed);
        bool known = false;
        for (std::size_t index = 0; index < test_traits.size(); ++index) {
            const TestTraits& traits = test_traits[index];
            const bool named = name == folded(traits.name) || name == "all" ||
                               (name == "matching" && traits.by_depth) ||
                               (name == "overlap" && std::string_view(traits.name).ends_with(name));
            known |= named;
            if (named && !std::ranges::contains(tests, static_cast<Test>(index)))
                tests.push_back(static_cast<Test>(index));
        }
        if (!known) throw CLI::ValidationError(fmt::format("there is no test \"{}\"", typed));
    }
    return tests;
}

const char* usual_sizes(Test test, bool quick) {
    switch (test) {
    case Test::latency: return quick ? "8,1K,64K" : "1..4M";
    case Test::rate: return quick ? "8,256" : "8..4K";
    case Test::bandwidth: return quick ? "64K,1M,16M" : "1K..64M";
    case Test::send_overlap:
    case Test::receive_overlap: return "16K..16M";
    default: return "8";
    }
}

// What the command line asks to measure; empty or zero where it does not say.
struct Selection {
    std::vector<std::string> tests;
    std::string sizes;
    std::string depths;
    std::size_t window = 0;

    [[nodiscard]] Series depths_for(Test test, std::size_t size) const {
        if (traits_of(test).by_depth)
            return parse_series("--depths", depths.empty() ? "1..16K" : depths, 1, largest_depth);
        if (test != Test::rate && test != Test::bandwidth) return {1};
        constexpr std::size_t bytes_in_flight = std::size_t{16} << 20;
        return {window != 0
                    ? window
                    : std::clamp<std::size_t>(bytes_in_flight / std::max<std::size_t>(size, 1), 2, 64)};
    }

    [[nodiscard]] std::vector<Case> cases() const {
        const bool quick = tests.empty();
        std::vector<Case> cases;
        for (const Test test :
             quick ? std::vector{Test::latency, Test::rate, Test::bandwidth} : parse_tests(tests)) {
            const bool usual = sizes.empty() || traits_of(test).by_depth;
            for (const auto size :
                 parse_series("--sizes", usual ? usual_sizes(test, quick) : sizes, 0, largest_size))
                for (const auto depth : depths_for(test, size)) cases.push_back({test, size, depth});
        }
        return cases;
    }
};

// The kernel would grant the buffers, and then kill a rank as it touched them.
void check_memory(const Case& measured) {
    const auto memory = static_cast<std::size_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
    const std::size_t messages = measured.test == Test::latency ? 2 : measured.depth;
    if (messages * measured.size > memory / 3)
        throw CLI::ValidationError(
            fmt::format("{} messages of {} bytes would take more than a third of this host's memory",
                        messages, measured.size));
}

std::string describe_tests() {
    std::string text = "Tests:\n";
    for (const TestTraits& traits : test_traits)
        text += fmt::format("  {:<28}{}: {}\n", traits.name, traits.unit, traits.meaning);
    return text + fmt::format("  {:<28}the tests of that kind\n\n", "matching, overlap, all") +
           "Example: ternrun -n 2 tern-perf latency bandwidth --sizes 8..1M --chart speed.png";
}

// Accepts the words in any letter case, and gives the option the position of its word.
CLI::Validator one_of(const std::vector<std::string>& words) {
    return {[words](std::string& text) {
                const auto word = std::ranges::find(words, folded(text));
                if (word == words.end())
                    return fmt::format("\"{}\" is not one of {}", text, CLI::detail::join(words, ", "));
                text = std::to_string(word - words.begin());
                return std::string();
            },
            ""};
}

} // namespace

Options parse_options(int argc, char** argv) {
    Options options;
    Selection selection;
    std::string ranks = "0,1";

    CLI::App app("Measures Tern between two ranks of a job. With no test named, it takes a quick look at\n"
                 "latency, rate and bandwidth.\n",
                 "tern-perf");
    app.footer(describe_tests());
    app.add_option("TEST", selection.tests, "What to measure; see below")->type_name("")->delimiter(',');
    app.add_option("-s,--sizes", selection.sizes, "Message sizes, such as 8,1K,64K..1M; a range doubles")
        ->type_name("LIST");
    app.add_option("-d,--depths", selection.depths, "Queue depths for the matching tests (1..16K)")
        ->type_name("LIST");
    app.add_option("-w,--window", selection.window, "Messages in flight for rate and bandwidth (up to 64)")
        ->type_name("N")
        ->check(CLI::Range(std::size_t{1}, largest_depth).description(""));
    app.add_option("-r,--ranks", ranks, "The two ranks; the first times and reports (0,1)")->type_name("A,B");
    add_time(app, "-t,--time", options.time, 1ms, 1h, "Time for each measurement");
    app.add_option("--check", options.check, "What timed rounds check of each payload (ends)")
        ->type_name("ends|all")
        ->transform(one_of({"ends", "all"}));
    app.add_flag("--register", options.register_memory, "Register the buffers beforehand");
    app.add_option("-f,--format", options.format, "The form of the output (table)")
        ->type_name("table|csv|json")
        ->transform(one_of({"table", "csv", "json"}));
    app.add_option("-c,--chart", options.chart, "Also draw a .png, .svg or .pdf file, with gnuplot")
        ->type_name("FILE")
        ->check([](const std::string& path) {
            return chart_terminal(path) != nullptr ? "" : "the name must end in .png, .svg or .pdf";
        });
    app.add_flag("-q,--quiet", options.quiet, "Show no progress beside CSV or JSON");

    app.callback([&] {
        const Series pair = parse_series("--ranks", ranks, 0, std::numeric_limits<int>::max());
        if (pair.size() != 2 || pair[0] == pair[1] || !ranks.contains(','))
            throw CLI::ValidationError("--ranks", "give two different ranks, such as 0,1");
        options.ranks = {static_cast<int>(pair[0]), static_cast<int>(pair[1])};
        options.cases = selection.cases();
        std::ranges::for_each(options.cases, check_memory);
    });
    parse_command_line(app, argc, argv);
    return options;
}

} // namespace tern::tools::perf
