#include "tools/ternrun/processes.hpp"

#include "base/error.hpp"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include <algorithm>
#include <cstdio>
#include <fstream>

namespace tern::run {
namespace {

std::vector<char*> pointers_to(const std::vector<std::string>& strings) {
    std::vector<char*> pointers;
    pointers.reserve(strings.size() + 1);
    for (const std::string& text : strings) pointers.push_back(const_cast<char*>(text.c_str()));
    pointers.push_back(nullptr);
    return pointers;
}

// All that the child needs is made beforehand: until exec it shares ternrun's memory.
struct Recipe {
    pid_t parent;
    char** arguments;
    char** environment;
    const char* directory;
    const boot::AffinityMask* cpus;
    std::array<int, 3> streams;
    const sigset_t* mask;
    const rlimit* open_files;

    enum class Step : std::uint8_t { none, enter, bind, execute };
    volatile Step failed = Step::none;
    volatile int error = 0;
};

Recipe::Step become_rank(const Recipe& recipe) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != recipe.parent) _exit(EXIT_FAILURE);
    for (int stream = 0; stream < 3; ++stream)
        if (recipe.streams[stream] >= 0) dup2(recipe.streams[stream], stream);
    if (*recipe.directory != '\0' && chdir(recipe.directory) != 0) return Recipe::Step::enter;
    if (recipe.cpus != nullptr &&
        sched_setaffinity(0, sizeof *recipe.cpus, reinterpret_cast<const cpu_set_t*>(recipe.cpus)) != 0)
        return Recipe::Step::bind;
    setrlimit(RLIMIT_NOFILE, recipe.open_files);
    sigprocmask(SIG_SETMASK, recipe.mask, nullptr);
    execvpe(recipe.arguments[0], recipe.arguments, recipe.environment);
    // Like mpirun, it also finds a program in the working directory. EACCES may mean no more than that a
    // folder on PATH cannot be searched.
    if (const int on_path = errno; on_path == ENOENT || on_path == EACCES) {
        execve(recipe.arguments[0], recipe.arguments, recipe.environment);
        if (errno == ENOENT) errno = on_path;
    }
    return Recipe::Step::execute;
}

// posix_spawn can neither bind the child nor tie its life to its parent's, and fork copies too much.
[[gnu::noinline]] pid_t spawn(Recipe& recipe) {
    const pid_t child = vfork();
    if (child != 0) return child;
    recipe.failed = become_rank(recipe);
    recipe.error = errno;
    _exit(Refusal::not_found);
}

[[noreturn]] void explain(const Recipe& recipe) {
    const std::string cause = std::generic_category().message(recipe.error);
    if (recipe.failed == Recipe::Step::enter)
        throw Refusal(fmt::format("cannot enter {}: {}", recipe.directory, cause));
    if (recipe.failed == Recipe::Step::bind)
        throw Refusal(fmt::format("cannot bind a rank: {}; try --bind-to none", cause), EXIT_FAILURE);
    throw Refusal(fmt::format("cannot run {}: {}", recipe.arguments[0], cause),
                  recipe.error == ENOENT ? Refusal::not_found : Refusal::not_executable);
}

bool has_child(idtype_t kind, pid_t pid) {
    siginfo_t unused{};
    return waitid(kind, pid, &unused, WEXITED | WNOHANG | WNOWAIT) == 0;
}

} // namespace

Processes::Processes() {
    // A standard stream that is closed would be taken for the next descriptor that opens.
    for (int opened = 0; opened <= STDERR_FILENO;) {
        opened = checked(open("/dev/null", O_RDWR), "open /dev/null");
        if (opened > STDERR_FILENO) no_input_ = Descriptor(opened);
    }
    fcntl(no_input_.get(), F_SETFD, FD_CLOEXEC);

    for (char** entry = environ; *entry != nullptr; ++entry) environment_.emplace_back(*entry);
    getrlimit(RLIMIT_NOFILE, &open_files_);
    std::signal(SIGCHLD, SIG_DFL);
    strangers_ = children();
    prctl(PR_SET_CHILD_SUBREAPER, 1);

    sigset_t watched;
    sigemptyset(&watched);
    for (const int number : {SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGTSTP, SIGCONT}) {
        struct sigaction action{};
        sigaction(number, nullptr, &action);
        if (action.sa_handler != SIG_IGN) sigaddset(&watched, number); // as under nohup
    }
    signals_ = Descriptor(checked(signalfd(-1, &watched, SFD_CLOEXEC | SFD_NONBLOCK), "watch signals"));
    sigaddset(&watched, SIGPIPE);
    sigprocmask(SIG_BLOCK, &watched, &mask_);
}

void Processes::make_room(unsigned ranks) const {
    const rlim_t needed = rlim_t{ranks} * 3 + 32; // two pipes and a connection each
    if (needed > open_files_.rlim_max)
        throw Refusal(fmt::format("{} ranks need {} open files, but the limit is {}: raise `ulimit -Hn`",
                                  ranks, needed, open_files_.rlim_max),
                      EXIT_FAILURE);
    const rlimit raised{open_files_.rlim_max, open_files_.rlim_max};
    setrlimit(RLIMIT_NOFILE, &raised);
}

std::vector<std::string> Processes::environment_for(const Launch& launch) const {
    std::vector<std::string> environment = environment_;
    for (const auto* additions : {&launch.variables, &launch.program.variables})
        for (const std::string& variable : *additions) {
            const std::string_view name = std::string_view(variable).substr(0, variable.find('=') + 1);
            std::erase_if(environment, [&](const std::string& old) { return old.starts_with(name); });
            environment.push_back(variable);
        }
    return environment;
}

pid_t Processes::start(const Launch& launch) {
    const std::vector<std::string> environment = environment_for(launch);
    std::vector<char*> environment_pointers = pointers_to(environment);
    std::vector<char*> arguments = pointers_to(launch.program.command);
    boot::AffinityMask cpus{};
    if (launch.cpus) hwloc_bitmap_to_ulongs(launch.cpus.get(), cpus.size(), cpus.data());

    Recipe recipe{.parent = getpid(),
                  .arguments = arguments.data(),
                  .environment = environment_pointers.data(),
                  .directory = launch.program.directory.c_str(),
                  .cpus = launch.cpus ? &cpus : nullptr,
                  .streams = {launch.reads_input ? -1 : no_input_.get(), launch.streams[0].get(),
                              launch.streams[1].get()},
                  .mask = &mask_,
                  .open_files = &open_files_};
    const pid_t child = checked(spawn(recipe), "start a rank");
    if (recipe.failed != Recipe::Step::none) explain(recipe);
    return child;
}

std::vector<pid_t> Processes::children() const {
    std::vector<pid_t> found;
    if (!has_child(P_ALL, 0)) return found;
    if (std::FILE* const list = std::fopen("/proc/thread-self/children", "re")) {
        // /proc may number processes as another namespace does, so the kernel must confirm each.
        for (pid_t pid = 0; std::fscanf(list, "%d", &pid) == 1;)
            if (has_child(P_PID, pid) && !std::ranges::contains(strangers_, pid)) found.push_back(pid);
        std::fclose(list);
    }
    return found;
}

bool Processes::is_dying(pid_t child) {
    constexpr unsigned exiting = 4; // PF_EXITING
    std::string stat;
    std::getline(std::ifstream(fmt::format("/proc/{}/stat", child)), stat, '\0');
    unsigned flags = 0;
    // The name before the parenthesis may hold anything.
    return std::sscanf(&stat[stat.rfind(')') + 1], " %*c %*d %*d %*d %*d %*d %u", &flags) == 1 &&
           (flags & exiting) != 0;
}

std::optional<Processes::Signal> Processes::next_signal() {
    signalfd_siginfo signal{};
    if (read(signals_.get(), &signal, sizeof signal) != sizeof signal) return std::nullopt;
    // A hang-up goes to the session's leader alone.
    return Signal{static_cast<int>(signal.ssi_signo), static_cast<pid_t>(signal.ssi_pid),
                  signal.ssi_code == SI_KERNEL && signal.ssi_signo != SIGHUP};
}

void Processes::release_signals() const {
    sigset_t mask = mask_;
    for (const int number : {SIGPIPE, SIGUSR1, SIGUSR2}) sigaddset(&mask, number);
    pthread_sigmask(SIG_SETMASK, &mask, nullptr);
}

} // namespace tern::run
