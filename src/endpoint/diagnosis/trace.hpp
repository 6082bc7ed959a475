// The timeline of TERN_TRACE: waits, and messages with an arrow from each send to its receive.
#pragma once

#include "endpoint/diagnosis/trace_file.hpp"
#include "endpoint/waiter.hpp"
#include "protocol/protocol.hpp"

#include <thread>

namespace tern::diagnosis {

class Trace final : public Observer {
public:
    // `job_size` is 0 outside a job.
    Trace(const Context& context, Protocol& protocol, std::size_t job_size);

    // Once the job's ranks have been added.
    void start();
    void waited(const Waiter& waiter, Time end);
    void flush();
    // Later events are dropped.
    void finish() { file_.reset(); }
    // Once every rank has finished: joins the files that this one can see, and removes those that are whole.
    void merge() const;

private:
    // Both ends count the messages between them, which keep their order, and so agree on an arrow's name.
    struct Counts {
        std::uint64_t sent = 0;
        std::uint64_t arrived = 0;
    };

    struct Passage {
        std::uint64_t arrow;
        PeerId peer;
        Time since;       // it left, or was matched
        Duration early{}; // how long it lay unexpected
    };

    void sending() override { departure_ = Clock::now(); }
    void sent(PeerId peer, std::uint64_t tag, std::size_t length, const Request* open) override;
    void arrived(const Request& request) override;
    void matched(const Request& message, const Request& receive) override;
    void ended(const Request& request) override;

    [[nodiscard]] std::string path_of(std::string_view part) const;
    [[nodiscard]] std::string place(Time time);
    void add_span(const char* name, const Passage& passage, Time end);

    const Log& log_;
    Protocol& protocol_;
    std::size_t job_size_;
    std::string folder_;
    Time origin_;
    std::uint64_t process_ = 0;
    std::optional<TraceFile> file_;

    Time departure_{};
    std::unordered_map<PeerId, Counts> counts_;
    // A cancelled message leaves its entry behind, until its request is used again.
    std::unordered_map<const Request*, Passage> arrivals_;
    std::unordered_map<const Request*, Passage> open_sends_;
    std::unordered_map<std::thread::id, std::uint64_t> tracks_;
};

} // namespace tern::diagnosis
