// A job's life: starts the ranks, judges how each ends, and ends the rest when it must.
#pragma once

#include "tools/ternrun/output.hpp"
#include "tools/ternrun/processes.hpp"
#include "tools/ternrun/server.hpp"

#include <set>

namespace tern::run {

struct Outcome {
    int status = 0;
    int signal = 0; // that which ended the job from outside, if any
};

class Supervisor {
public:
    Supervisor(const Options& options, Processes& processes, Server& server, Output& output)
        : options_(options), processes_(processes), server_(server), output_(output) {}

    // Returns once no process of the job is left.
    Outcome run(const std::vector<boot::CpuSet>& places);

private:
    struct Rank {
        const Program* program;
        pid_t pid;
        bool running = true;
        bool joined = false;
        bool finalized = false;
    };

    // Each phase lasts until deadline_, or until no process is left.
    enum class Phase : std::uint8_t {
        running,
        lingering, // no rank is at work any more, or should be
        ending,    // the processes were asked to end
        killing
    };

    void start_ranks(const std::vector<boot::CpuSet>& places);
    void wait();
    void take_news();
    void await_the_dying() const;
    void on_signal(const Processes::Signal& signal);
    void on_event(const Event& event);
    void on_exit(pid_t pid, int wait_status);
    void on_deadline();
    void check_for_absentee();
    void check_for_lost_server();

    void blame(const Rank& rank, int status, std::string_view deed);
    void set_status(int status);
    void linger();
    void end_job(int signal);
    void signal_ranks(int signal) const;
    void end_orphans();
    [[nodiscard]] bool any_running() const;

    const Options& options_;
    Processes& processes_;
    Server& server_;
    Output& output_;

    std::vector<Rank> ranks_;
    std::set<pid_t> asked_orphans_;
    Phase phase_ = Phase::running;
    Time deadline_ = never;
    Time timeout_ = never;
    std::optional<int> status_;
    int signal_ = 0;
    bool server_lost_ = false;
};

} // namespace tern::run
