// One side of the traffic of one case.
#pragma once

#include "tools/perf/case.hpp"
#include "tools/perf/payload.hpp"
#include "tools/perf/timings.hpp"

#include <tern/tern.h>

namespace tern::tools::perf {

// The other rank, and the way to it.
struct Partner {
    tern_endpoint_t* endpoint;
    int rank;
};

// The leader decides what runs, and times it.
enum class Role : std::uint8_t { leader, follower };

// Payloads are tagged from 0 upwards.
inline constexpr std::uint64_t signal_tag = std::uint64_t{1} << 30;
inline constexpr std::uint64_t order_tag = signal_tag + 1;

// A fixed amount of arithmetic: unlike a wait for the clock, it takes longer if progress steals its core.
void compute(std::uint64_t steps);

struct Batch {
    std::uint64_t rounds;
    Check check;
    std::uint64_t steps; // of computing, in each round of an overlap test
};

class Workload {
public:
    Workload(Partner partner, Role role, Case measured, bool register_memory);
    Workload(const Workload&) = delete;
    ~Workload();

    [[nodiscard]] const Case& measured() const { return case_; }

    // Both sides run the same batches. The leader gets a time for each round but one.
    void run(const Batch& batch, Timings& timings);

private:
    void ping_pong(Timings& timings);
    void stream();
    void match();
    void overlap(std::uint64_t steps);

    void start_send(std::size_t index, std::uint64_t tag);
    void start_receive(std::size_t index, std::uint64_t tag, int source);
    void finish_requests();
    void finish_receives();
    void verify(std::size_t index) const;
    void signal() const;
    void await_signal() const;

    Partner partner_;
    bool leads_;
    Case case_;
    bool registered_;
    Payloads payloads_;
    std::vector<tern_request_t*> requests_;
    std::vector<std::size_t> send_order_;
    Check check_ = Check::all;
    std::uint64_t serial_ = 0; // of the round's first message; it advances in step on both sides
};

} // namespace tern::tools::perf
