#include "tools/ternrun/supervisor.hpp"

#include "base/units.hpp"

#include <fmt/core.h>
#include <poll.h>
#include <sys/wait.h>

#include <algorithm>
#include <cstring>

namespace tern::run {
namespace {

constexpr int timed_out = 124; // as timeout(1) has it
constexpr int signal_base = 128;

std::string signal_name(int number) {
    const char* const name = sigabbrev_np(number);
    return name != nullptr ? fmt::format("SIG{} ({})", name, strsignal(number))
                           : fmt::format("signal {}", number);
}

} // namespace

Outcome Supervisor::run(const std::vector<boot::CpuSet>& places) {
    if (options_.timeout) timeout_ = Clock::now() + *options_.timeout;
    try {
        start_ranks(places);
    } catch (const std::exception& error) {
        const auto* const refusal = dynamic_cast<const Refusal*>(&error);
        output_.say(error.what());
        set_status(refusal != nullptr ? refusal->status : EXIT_FAILURE);
        end_job(SIGTERM);
    }
    while (any_running() || !processes_.children().empty()) {
        if (!any_running()) linger();
        if (phase_ == Phase::killing) signal_ranks(SIGKILL);
        if (phase_ >= Phase::ending) end_orphans();
        wait();
        take_news();
        if (Clock::now() >= server_.next_check()) server_.check();
        check_for_lost_server();
        if (Clock::now() >= std::min(deadline_, timeout_)) on_deadline();
    }
    return {status_.value_or(0), signal_};
}

void Supervisor::start_ranks(const std::vector<boot::CpuSet>& places) {
    for (const Program& program : options_.programs)
        for (unsigned copy = 0; copy < program.ranks; ++copy) {
            const auto rank = static_cast<unsigned>(ranks_.size());
            const pid_t pid = processes_.start({.program = program,
                                                .variables = server_.variables_for(rank),
                                                .cpus = places[rank],
                                                .reads_input = rank == 0,
                                                .streams = output_.open_streams(rank)});
            ranks_.push_back({&program, pid});
        }
}

void Supervisor::wait() {
    std::array<pollfd, 2> sources{{{processes_.signal_descriptor(), POLLIN}, {server_.descriptor(), POLLIN}}};
    const Time due = std::min({deadline_, timeout_, server_.next_check()});
    const auto left = std::clamp<Duration>(due - Clock::now(), 0s, 1h);
    poll(sources.data(), sources.size(),
         static_cast<int>(std::chrono::ceil<std::chrono::milliseconds>(left).count()));
}

void Supervisor::take_news() {
    std::vector<std::pair<pid_t, int>> exits;
    const auto reap = [&](pid_t which) {
        int wait_status = 0;
        for (pid_t pid = 0; (pid = waitpid(which, &wait_status, WNOHANG)) > 0;)
            exits.emplace_back(pid, wait_status);
    };
    // One failure often causes others, so order matters. SIGCHLD names the first process that ended, and a
    // crash is likelier to be the cause than an exit is.
    while (const auto signal = processes_.next_signal()) {
        if (signal->number == SIGCHLD)
            reap(signal->sender);
        else
            on_signal(*signal);
    }
    reap(-1);

    // Taken after the exits, so that they include all that those ranks said.
    std::vector<Event> events = server_.take_events();
    const auto is_abort = [](const Event& event) { return event.kind == Event::Kind::aborted; };
    if (!status_ && (std::ranges::any_of(exits, [](auto end) { return end.second != 0; }) ||
                     std::ranges::any_of(events, is_abort))) {
        await_the_dying();
        reap(-1);
        events.append_range(server_.take_events());
    }
    const auto quiet =
        std::stable_partition(exits.begin(), exits.end(), [](auto end) { return WIFSIGNALED(end.second); });
    for (const Event& event : events)
        if (!is_abort(event)) on_event(event);
    for (auto end = exits.begin(); end != quiet; ++end) on_exit(end->first, end->second);
    for (const Event& event : events)
        if (is_abort(event)) on_event(event);
    for (auto end = quiet; end != exits.end(); ++end) on_exit(end->first, end->second);
    check_for_absentee();
}

// The first failure that is reported may be the victim of one that is still under way. The wait has a limit,
// as a process whose first thread has ended looks the same.
void Supervisor::await_the_dying() const {
    const Time limit = Clock::now() + 2s;
    for (const Rank& rank : ranks_) {
        siginfo_t end{};
        while (rank.running && Processes::is_dying(rank.pid) && Clock::now() < limit &&
               waitid(P_PID, rank.pid, &end, WEXITED | WNOHANG | WNOWAIT) == 0 && end.si_pid == 0)
            std::this_thread::sleep_for(1ms);
    }
}

void Supervisor::on_signal(const Processes::Signal& signal) {
    if (!signal.from_terminal) signal_ranks(signal.number);
    if (signal.number == SIGTSTP) raise(SIGSTOP);
    if (signal.number == SIGTSTP || signal.number == SIGCONT || signal.number == SIGUSR1 ||
        signal.number == SIGUSR2)
        return;
    if (phase_ < Phase::ending) {
        if (!status_) signal_ = signal.number;
        set_status(signal_base + signal.number);
        end_job(0);
    } else if (signal.from_terminal) {
        deadline_ = Clock::now();
    }
}

void Supervisor::on_event(const Event& event) {
    if (event.rank >= ranks_.size()) return;
    Rank& rank = ranks_[event.rank];
    if (event.kind != Event::Kind::aborted) {
        rank.joined = true;
        rank.finalized = event.kind == Event::Kind::finalized;
    } else if (phase_ < Phase::ending) {
        const int status = event.status != 0 && event.status % 256 == 0 ? EXIT_FAILURE : event.status;
        blame(rank, status, fmt::format("aborted the job with status {}", event.status));
        end_job(SIGTERM);
    }
}

void Supervisor::on_exit(pid_t pid, int wait_status) {
    const auto rank =
        std::ranges::find_if(ranks_, [&](const Rank& one) { return one.running && one.pid == pid; });
    if (rank == ranks_.end()) return;
    rank->running = false;
    const int signal = WIFSIGNALED(wait_status) ? WTERMSIG(wait_status) : 0;
    const int status = signal != 0 ? signal_base + signal : WEXITSTATUS(wait_status);
    const std::string killed = signal == 0 ? ""
                                           : fmt::format("was killed by {}{}", signal_name(signal),
                                                         WCOREDUMP(wait_status) ? ", and dumped core" : "");

    if (phase_ >= Phase::ending) {
        // A crash is still news; the rest is ternrun's own doing.
        if (signal == SIGSEGV || signal == SIGBUS || signal == SIGFPE || signal == SIGILL)
            blame(*rank, status, killed);
        return;
    }
    if (signal == SIGPIPE && output_.reader_left())
        set_status(status);
    else if (signal != 0)
        blame(*rank, status, killed);
    else if (status != 0)
        blame(*rank, status, fmt::format("exited with status {}", status));
    else if (rank->joined && !rank->finalized)
        blame(*rank, EXIT_FAILURE, "exited without calling tern_finalize or MPI_Finalize");
    else
        return;

    if (options_.keep_going)
        server_.watch();
    else if (rank->finalized)
        linger(); // the others are past their last message too, and may be writing their results
    else
        end_job(SIGTERM);
}

// Ranks that have joined would wait for ever for the address of one that never will.
void Supervisor::check_for_absentee() {
    const auto absent =
        std::ranges::find_if(ranks_, [](const Rank& one) { return !one.running && !one.joined; });
    const auto waits = [](const Rank& one) { return one.running && one.joined && !one.finalized; };
    if (phase_ >= Phase::ending || absent == ranks_.end() || std::ranges::none_of(ranks_, waits)) return;
    blame(*absent, EXIT_FAILURE, "ended before calling tern_init or MPI_Init, so the others cannot start");
    end_job(SIGTERM);
}

// The ranks that still need it end by themselves, as under any launcher that is gone.
void Supervisor::check_for_lost_server() {
    if (!server_.gone() || std::exchange(server_lost_, true) || phase_ >= Phase::ending) return;
    output_.say("the job's PMIx server has crashed or hung");
}

void Supervisor::on_deadline() {
    const auto is_running = [](const Rank& one) { return one.running; };
    if (phase_ >= Phase::ending) {
        phase_ = Phase::killing;
        deadline_ = never;
    } else if (Clock::now() >= timeout_ && any_running()) {
        output_.say(fmt::format("the job has run out of its {}, with {} of {} ranks still running",
                                print_duration(*options_.timeout), std::ranges::count_if(ranks_, is_running),
                                ranks_.size()));
        set_status(timed_out);
        end_job(SIGTERM);
    } else if (any_running() &&
               std::ranges::all_of(ranks_, [](const Rank& one) { return !one.running || one.finalized; })) {
        phase_ = Phase::running;
        deadline_ = never;
    } else {
        end_job(SIGTERM);
    }
}

void Supervisor::blame(const Rank& rank, int status, std::string_view deed) {
    output_.say(fmt::format("rank {} ({}, pid {}) {}", &rank - ranks_.data(), rank.program->command[0],
                            rank.pid, deed));
    set_status(status);
}

void Supervisor::set_status(int status) { status_ = status_.value_or(status); }

void Supervisor::linger() {
    if (phase_ != Phase::running) return;
    phase_ = Phase::lingering;
    deadline_ = Clock::now() + options_.grace;
}

// `signal` is 0 if the ranks have had theirs.
void Supervisor::end_job(int signal) {
    phase_ = Phase::ending;
    deadline_ = Clock::now() + options_.grace;
    timeout_ = never;
    signal_ranks(signal);
    signal_ranks(SIGCONT);
}

void Supervisor::signal_ranks(int signal) const {
    for (const Rank& rank : ranks_)
        if (rank.running) kill(rank.pid, signal);
}

// Each death may orphan more, such as the program under a wrapper script. Each is asked only once.
void Supervisor::end_orphans() {
    for (const pid_t child : processes_.children()) {
        if (phase_ == Phase::killing)
            kill(child, SIGKILL);
        else if (std::ranges::none_of(ranks_, [&](const Rank& one) { return one.pid == child; }) &&
                 asked_orphans_.insert(child).second)
            kill(child, SIGTERM);
    }
}

bool Supervisor::any_running() const { return std::ranges::any_of(ranks_, &Rank::running); }

} // namespace tern::run
