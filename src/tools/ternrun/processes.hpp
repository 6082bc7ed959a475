// Starts ranks, and finds whatever they have started.
//
// Ranks stay in ternrun's process group, like the commands of a pipeline: the terminal's keys reach them
// directly, and rank 0 can read from it.
#pragma once

#include "base/descriptor.hpp"
#include "boot/cpu_set.hpp"
#include "tools/ternrun/options.hpp"

#include <sys/resource.h>

#include <csignal>
#include <optional>

namespace tern::run {

struct Launch {
    const Program& program;
    std::vector<std::string> variables; // beside the program's
    const boot::CpuSet& cpus;
    bool reads_input;
    std::array<Descriptor, 2> streams;
};

class Processes {
public:
    // Notes what ranks are to inherit, before ternrun changes any of it. Blocks the signals that
    // next_signal() gives, and so must precede every thread.
    Processes();

    // Refuses a job that the limit on open files has no room for.
    void make_room(unsigned ranks) const;

    // The rank is killed if ternrun dies.
    pid_t start(const Launch& launch);

    // The ranks, and what they have orphaned.
    [[nodiscard]] std::vector<pid_t> children() const;

    // Whether the kernel is taking it apart. Its peers may notice that well before its parent is told.
    static bool is_dying(pid_t child);

    // Leaves a child out of children().
    void overlook(pid_t child) { strangers_.push_back(child); }

    struct Signal {
        int number;
        pid_t sender;
        bool from_terminal; // so the ranks have it too
    };
    [[nodiscard]] int signal_descriptor() const { return signals_.get(); }
    std::optional<Signal> next_signal();
    // From now on, signals act on ternrun itself.
    void release_signals() const;

private:
    [[nodiscard]] std::vector<std::string> environment_for(const Launch& launch) const;

    std::vector<std::string> environment_;
    sigset_t mask_{};
    rlimit open_files_{};
    std::vector<pid_t> strangers_; // at first, the children of the shell that became ternrun
    Descriptor signals_;
    Descriptor no_input_;
};

} // namespace tern::run
