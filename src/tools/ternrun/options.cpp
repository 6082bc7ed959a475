#include "tools/ternrun/options.hpp"

#include "base/host_name.hpp"
#include "base/units.hpp"

#include <fmt/core.h>
#include <getopt.h>

#include <algorithm>
#include <array>
#include <fstream>

namespace tern::run {
namespace {

constexpr const char* help =
    R"(Usage: ternrun [OPTION]... PROGRAM [ARGUMENT]... [: [OPTION]... PROGRAM [ARGUMENT]...]...
Runs a parallel job on this host.

For one program:
  -n, -np N            start N ranks (default: one for each core)
  -x NAME[=VALUE]      set a variable; before the first program, for every program
  --wdir DIRECTORY     run there

For the job:
  --bind-to LEVEL      none, hwthread, core, l2cache, l3cache, numa or package
                       (default: core, or none if there are too few)
  --map-by LEVEL       deal the ranks out over the parts of that level in turn
  --cpus-per-rank N    give each rank N cores (default: OMP_NUM_THREADS, or 1)
  --report-bindings    show where each rank runs
  -l, --tag-output     begin each line of output with its rank
  --keep-going         let the other ranks go on when one fails
  --timeout TIME       end the job after TIME, such as 90, 1.5s or 10min
  --grace TIME         the time from asking ranks to end to killing them (default: 2s)
  -h, --help           show this
  -V, --version        show the version

The exit status is that of the first rank to fail. ternrun(1) lists the options of mpirun that work too.
)";

// An option without a letter.
enum Code : int {
    wdir = 256,
    local_variable,
    global_variable,
    bind_to,
    map_by,
    by_hwthread,
    cpus_per_rank,
    report_bindings,
    keep_going,
    timeout,
    grace,
    host_file,
    mca,
    always_on,
};

constexpr option flag(const char* name, int code) { return {name, no_argument, nullptr, code}; }
constexpr option valued(const char* name, int code) { return {name, required_argument, nullptr, code}; }

constexpr std::array spellings{
    valued("n", 'n'),
    valued("np", 'n'),
    valued("ntasks", 'n'),
    valued("wdir", wdir),
    valued("wd", wdir),
    valued("env", local_variable),
    valued("genv", global_variable),
    valued("bind-to", bind_to),
    valued("map-by", map_by),
    flag("use-hwthread-cpus", by_hwthread),
    valued("cpus-per-rank", cpus_per_rank),
    valued("cpus-per-proc", cpus_per_rank),
    flag("report-bindings", report_bindings),
    flag("tag-output", 'l'),
    flag("prepend-rank", 'l'),
    flag("label", 'l'),
    flag("keep-going", keep_going),
    valued("timeout", timeout),
    valued("grace", grace),
    valued("host", 'H'),
    valued("hosts", 'H'),
    valued("hostfile", host_file),
    valued("machinefile", host_file),
    valued("ppn", 'N'),
    valued("npernode", 'N'),
    valued("mca", mca),
    flag("oversubscribe", always_on),
    flag("allow-run-as-root", always_on),
    flag("genvall", always_on),
    flag("help", 'h'),
    flag("version", 'V'),
    option{},
};

[[noreturn]] void refuse(std::string_view option, std::string_view accepted, std::string_view given) {
    throw Refusal(fmt::format("{} takes {}, not \"{}\"", option, accepted, given));
}

unsigned count_from(std::string_view option, std::string_view text) {
    const std::optional<std::uint64_t> count = parse_count(text);
    if (!count || *count == 0 || *count > Options::most_ranks)
        refuse(option, fmt::format("a number from 1 to {}", Options::most_ranks), text);
    return static_cast<unsigned>(*count);
}

Duration time_from(std::string_view option, std::string_view text) {
    const std::optional<Duration> time = parse_duration(text);
    if (!time || *time > 24h * 365) refuse(option, "a time of up to a year, such as 90, 1.5s or 10min", text);
    return *time;
}

// "socket:PE=4:OVERSUBSCRIBE". Nothing if it leaves the level to ternrun.
std::optional<Level> level_from(std::string_view option, std::string_view text, Options& options) {
    using enum Level;
    static constexpr std::array<std::pair<std::string_view, Level>, 8> levels{{{"none", none},
                                                                               {"hwthread", hwthread},
                                                                               {"core", core},
                                                                               {"l2cache", l2cache},
                                                                               {"l3cache", l3cache},
                                                                               {"numa", numa},
                                                                               {"package", package},
                                                                               {"socket", package}}};
    static constexpr std::array<std::string_view, 6> implied{
        "auto", "slot", "node", "oversubscribe", "overload_allowed", "if_supported"};
    std::optional<Level> level;
    for (const std::string_view part : split(text, ":,")) {
        const std::string word = folded(part);
        if (const auto* known = std::ranges::find(levels, word, [](const auto& row) { return row.first; });
            known != levels.end())
            level = known->second;
        else if (word.starts_with("pe="))
            options.cpus_per_rank = count_from("PE", word.substr(3));
        else if (!std::ranges::contains(implied, word))
            refuse(option, "none, hwthread, core, l2cache, l3cache, numa or package", text);
    }
    return level;
}

// "localhost:4", or a host file's "localhost slots=4".
void require_this_host(std::string_view entry) {
    const std::vector<std::string_view> words = split(entry.substr(0, entry.find('#')), ": \t");
    if (words.empty()) return;
    const auto first_label = [](std::string_view name) { return folded(name.substr(0, name.find('.'))); };
    const std::string label = first_label(words[0]);
    if (label != "localhost" && label != "127" && label != first_label(host_name()))
        throw Refusal(fmt::format("cannot start ranks on \"{}\": ternrun runs a job on this host only. For "
                                  "several hosts use `srun --mpi=pmix`, prterun or Open MPI's mpirun",
                                  words[0]));
}

void require_this_host_in(const char* path) {
    std::ifstream file(path);
    if (!file) throw Refusal(fmt::format("cannot read the host file {}", path));
    for (std::string line; std::getline(file, line);) require_this_host(line);
}

class Parser {
public:
    Parser(int argc, char** argv) : argc_(argc), argv_(argv) { opterr = 0; }

    std::optional<Options> parse() {
        do {
            options_.programs.emplace_back();
            for (int code = 0; (code = next_option()) != -1;) {
                if (code == 'h' || code == 'V') {
                    fmt::print("{}", code == 'h' ? help : "ternrun (Tern) " PACKAGE_VERSION "\n");
                    return std::nullopt;
                }
                apply(code);
            }
            take_command();
        } while (optind++ < argc_);

        for (Program& program : options_.programs) {
            program.variables.insert(program.variables.begin(), shared_.begin(), shared_.end());
            if (program.ranks == 0 && options_.programs.size() > 1) program.ranks = 1;
        }
        if (options_.ranks() > Options::most_ranks)
            throw Refusal(fmt::format("cannot start more than {} ranks", Options::most_ranks));
        return options_;
    }

private:
    // Like mpirun, it takes long options with one dash, and stops at the program's name.
    int next_option() {
        if (optind >= argc_) return -1;
        typed_ = argv_[optind];
        // getopt would remember it, and reorder the next program's arguments.
        if (typed_ == "--") {
            ++optind;
            return -1;
        }
        return getopt_long_only(argc_, argv_, "+:n:c:N:x:H:f:lhV", spellings.data(), nullptr);
    }

    std::string second_value() {
        if (optind >= argc_) throw Refusal(fmt::format("{} takes a name and a value", typed_));
        return argv_[optind++];
    }

    void apply(int code) {
        Program& program = options_.programs.back();
        const std::string_view name = typed_.substr(0, typed_.find('='));
        switch (code) {
        case 'n':
        case 'c': program.ranks = count_from(name, optarg); break;
        case 'N':
            if (const unsigned on_this_host = count_from(name, optarg); program.ranks == 0)
                program.ranks = on_this_host;
            break;
        case 'x':
            // A bare name asks for what every rank inherits anyway.
            if (*optarg == '=' || *optarg == '\0') refuse(name, "NAME or NAME=VALUE", optarg);
            if (std::string_view(optarg).contains('='))
                (options_.programs.size() == 1 ? shared_ : program.variables).emplace_back(optarg);
            break;
        case local_variable: program.variables.push_back(variable()); break;
        case global_variable: shared_.push_back(variable()); break;
        case wdir: program.directory = optarg; break;
        case bind_to: options_.bind_to = level_from(name, optarg, options_); break;
        case map_by: options_.map_by = level_from(name, optarg, options_); break;
        case by_hwthread: options_.map_by = options_.map_by.value_or(Level::hwthread); break;
        case cpus_per_rank: options_.cpus_per_rank = count_from(name, optarg); break;
        case report_bindings: options_.report_bindings = true; break;
        case 'l': options_.tag_output = true; break;
        case keep_going: options_.keep_going = true; break;
        case timeout:
            options_.timeout = time_from(name, optarg);
            if (options_.timeout == 0s) options_.timeout.reset();
            break;
        case grace: options_.grace = time_from(name, optarg); break;
        case 'H': std::ranges::for_each(split(optarg, ","), require_this_host); break;
        case 'f':
        case host_file: require_this_host_in(optarg); break;
        case mca: shared_.push_back("OMPI_MCA_" + variable()); break;
        case always_on: break;
        case ':': throw Refusal(fmt::format("{} needs a value", typed_));
        default: throw Refusal(fmt::format("unknown option {}; see ternrun --help", typed_));
        }
    }

    // "NAME VALUE", or "NAME=VALUE".
    std::string variable() {
        const std::string first = optarg;
        return first.contains('=') ? first : first + "=" + second_value();
    }

    void take_command() {
        std::vector<std::string>& command = options_.programs.back().command;
        for (; optind < argc_ && std::string_view(argv_[optind]) != ":"; ++optind)
            command.emplace_back(argv_[optind]);
        if (command.empty()) throw Refusal("no program to run; see ternrun --help");
    }

    int argc_;
    char** argv_;
    std::string_view typed_;
    std::vector<std::string> shared_;
    Options options_;
};

} // namespace

unsigned Options::ranks() const {
    unsigned total = 0;
    for (const Program& program : programs) total += program.ranks;
    return total;
}

std::optional<Options> Options::parse(int argc, char** argv) { return Parser(argc, argv).parse(); }

} // namespace tern::run
