// Counts the sends or receives that have succeeded, and those that have failed.
#pragma once

#include "fabric/watch.hpp"

#include <cstdint>

namespace tern::fabric {

class Counter : public Resource<Counter, fid_cntr> {
public:
    Counter(Domain& domain, const fi_cntr_attr& attributes, void* context);

    [[nodiscard]] Watch& watch() { return watch_; }

    void count(tern_result_t result) {
        ++(result == TERN_OK ? successes_ : failures_);
        watch_.changed();
    }

    int control(int command, void* argument) { return watch_.control(command, argument); }

    // For fi_trywait. Takes the lock.
    bool prepare_to_sleep();

private:
    using Tally = std::uint64_t Counter::*;

    template <Tally tally>
    std::uint64_t read();
    template <Tally tally>
    int add(std::uint64_t value);
    template <Tally tally>
    int set(std::uint64_t value);
    int wait(std::uint64_t threshold, int timeout);

    std::uint64_t successes_ = 0;
    std::uint64_t failures_ = 0;
    std::uint64_t total_at_last_try_ = 0;
    Watch watch_;
};

} // namespace tern::fabric
