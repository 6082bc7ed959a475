// The job's PMIx server. It makes no file, so none is left however ternrun ends.
//
// It is a process of its own, because libpmix can hang or crash when several clients die during a fence,
// which is just when ternrun has to report and clean up.
#pragma once

#include "base/descriptor.hpp"
#include "tools/ternrun/placement.hpp"

namespace tern::run {

// What a rank has told the server, or the server's own sign of life.
struct Event {
    enum class Kind : std::uint32_t { joined, finalized, aborted, server_works };

    Kind kind;
    unsigned rank;
    int status = 0; // of an abort
};

class Server {
public:
    // Forks, and so must precede every thread.
    Server(const Options& options, const Machine& machine);
    Server(const Server&) = delete;
    ~Server();

    [[nodiscard]] pid_t pid() const { return pid_; }

    // The variables that lead a rank here.
    [[nodiscard]] std::vector<std::string> variables_for(unsigned rank) const;

    // Readable while there are events. A rank's events are here before it can go on.
    [[nodiscard]] int descriptor() const { return channel_.get(); }
    std::vector<Event> take_events();

    // From now on, check() is due every second, and kills a server that has stopped answering.
    void watch() { next_check_ = std::min(next_check_, Clock::now()); }
    [[nodiscard]] Time next_check() const { return next_check_; }
    void check();
    [[nodiscard]] bool gone() const { return !channel_; }

private:
    void kill();

    pid_t pid_ = 0;
    Descriptor channel_; // the server ends when it closes
    std::vector<std::string> variables_;
    Time next_check_ = never;
    unsigned unanswered_checks_ = 0;
};

// Takes an enclosing job's PMIx server out of the environment, so that ternrun can run inside one.
void forget_outer_job();

} // namespace tern::run
