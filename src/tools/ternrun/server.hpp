// The job's PMIx server. It makes no file, so none is left however ternrun ends.
#pragma once

#include "base/descriptor.hpp"
#include "tools/ternrun/placement.hpp"

#include <mutex>

namespace tern::run {

// What a rank has told the server.
struct Event {
    enum class Kind : std::uint8_t { joined, finalized, aborted };

    Kind kind;
    unsigned rank;
    int status = 0; // of an abort
};

class Server {
public:
    Server(const Options& options, const Machine& machine);
    Server(const Server&) = delete;
    ~Server();

    // Admits the rank, and gives the variables that lead it here.
    std::vector<std::string> admit(unsigned rank);

    // Readable while there are events. A rank's events are here before it can go on.
    [[nodiscard]] int descriptor() const { return doorbell_.get(); }
    std::vector<Event> take_events();

private:
    void describe_job(const Options& options);
    void post(Event event);

    std::string name_;
    Descriptor doorbell_;
    std::mutex mutex_;
    std::vector<Event> events_;
};

// Takes an enclosing job's PMIx server out of the environment, so that ternrun can run inside one.
void forget_outer_job();

} // namespace tern::run
