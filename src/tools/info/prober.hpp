// Tries the connections of one rank. Every wait has a timeout, so a broken pair costs time and nothing else.
#pragma once

#include "base/clock.hpp"
#include "tools/info/job_map.hpp"

#include <tern/tern.h>

#include <list>
#include <optional>
#include <span>

namespace tern::tools::info {

// A transfer that was given up may still use the prober's buffers: keep it until the endpoint is closed.
class Prober {
public:
    Prober(tern_endpoint_t* endpoint, Duration timeout);

    // Collective. Rank 0 gets the map.
    std::optional<JobMap> map_job();

private:
    enum Tag : std::uint64_t { greeting, ready, bounce, error_report, trial_report };
    struct Failure {
        Health health; // unknown if it depends on the step that failed
        std::string message;
    };

    void greet_all();
    void try_pair(int peer);
    std::chrono::duration<double> best_trip(int peer, std::size_t length, std::uint32_t least_trips);
    void report();
    JobMap gather();

    // These throw Failure.
    static void expect_success(tern_result_t result);
    tern_request_t* start_send(int peer, Tag tag, std::span<const std::byte> message,
                               std::uint64_t flags = 0);
    tern_request_t* start_receive(int peer, Tag tag, std::span<std::byte> message);
    tern_status_t finish(int peer, tern_request_t* request, Duration timeout);

    // If the step fails, so has the pair.
    template <typename Step>
    void attempt(int peer, Health otherwise, Step step);

    tern_endpoint_t* endpoint_;
    int rank_ = tern_rank(endpoint_);
    int size_ = tern_size(endpoint_);
    Duration timeout_;
    // For a peer that has answered before, but may first have to give up on each of its other peers.
    Duration patience_ = timeout_ * (size_ + 1);
    std::vector<Trial> trials_; // by peer
    std::array<char, 512> first_error_{};
    std::list<std::vector<std::byte>> buffers_; // the last is free; a failure retires it
};

} // namespace tern::tools::info
