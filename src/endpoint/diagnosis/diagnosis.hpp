// The parts by which a job explains itself, as the endpoint sees them. All run under its lock.
#pragma once

#include "endpoint/waiter.hpp"
#include "protocol/protocol.hpp"

namespace tern::diagnosis {

class Diagnosis {
public:
    // Before any peer is added. Throws if TERN_TRACE cannot be written. Outside a job, both counts are 0.
    Diagnosis(Context& context, Protocol& protocol, std::size_t job_size, std::size_t launcher_threads);
    ~Diagnosis();

    // Once the job's ranks have been added.
    void start();

    // Several times a second.
    void look(Time now, const WaiterList& waiters);

    // How many diagnosis records have arrived. They are no reason to stay awake.
    [[nodiscard]] std::uint64_t records() const { return records_; }

    // Whether every wait must be announced, however short.
    [[nodiscard]] bool times_waits() const { return times_waits_; }
    void begin_wait(const Waiter& waiter);
    void end_wait(const Waiter& waiter);

    // The steps of finalize. Before its barrier, the endpoint makes progress until hand_in() returns true.
    bool hand_in();
    // After it: no more records are sent.
    void retire() { retired_ = true; }
    // Once all that was sent before the barrier has been read.
    void publish();

private:
    struct Parts;

    void report_stalls(Time now, const WaiterList& waiters);

    bool times_waits_;
    bool retired_ = false;
    std::uint64_t records_ = 0;
    Time stalls_reported_until_{}; // by the start of their waits
    Context& context_;
    Protocol& protocol_;
    std::unique_ptr<Parts> parts_;
};

} // namespace tern::diagnosis
