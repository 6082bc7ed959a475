#include "tools/info/prober.hpp"

#include "tools/command.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>

namespace tern::tools::info {
namespace {

constexpr std::size_t short_length = 8;
constexpr std::size_t long_length = std::size_t{1} << 20;
// A pair gets this long for each length, or longer if its least number of round trips takes that.
constexpr auto time_to_try = 5ms;

std::byte pattern_at(std::size_t offset, std::uint32_t trip) {
    return static_cast<std::byte>(offset + (offset >> 8) + (offset >> 16) + trip);
}

} // namespace

Prober::Prober(tern_endpoint_t* endpoint, Duration timeout)
    : endpoint_(endpoint), timeout_(timeout), trials_(size_), buffers_(1) {}

std::optional<JobMap> Prober::map_job() {
    greet_all();
    for (int round = 0; round < size_; ++round) {
        const int peer = partner_in(round, rank_, size_);
        if (works(trials_[peer].health)) attempt(peer, Health::fails_under_load, [&] { try_pair(peer); });
    }
    if (rank_ == 0) return gather();
    report();
    return std::nullopt;
}

// All at once, so that any number of silent peers cost one timeout.
void Prober::greet_all() {
    std::vector<std::array<tern_request_t*, 2>> requests(size_);
    for (int peer = 0; peer < size_; ++peer) {
        if (peer == rank_) continue;
        Trial& trial = trials_[peer];
        trial.health = Health::good;
        attempt(peer, Health::no_answer, [&] {
            requests[peer] = {start_receive(peer, greeting, {}),
                              start_send(peer, greeting, {}, TERN_SEND_SYNC)};
        });
        const tern_peer_info_t info = peer_info(endpoint_, peer);
        trial.same_host = info.same_host != 0;
        std::string_view(info.transport).copy(trial.transport.data(), trial.transport.size() - 1);
    }
    // The endpoint's own timeout comes first, and says more.
    const Clock::time_point deadline = Clock::now() + 2 * timeout_;
    for (int peer = 0; peer < size_; ++peer)
        for (tern_request_t* request : requests[peer])
            attempt(peer, Health::no_answer, [&] { finish(peer, request, deadline - Clock::now()); });
}

void Prober::try_pair(int peer) {
    tern_request_t* const peer_is_ready = start_receive(peer, ready, {});
    finish(peer, start_send(peer, ready, {}), patience_);
    finish(peer, peer_is_ready, patience_);

    const auto short_trip = best_trip(peer, short_length, 32);
    const auto long_trip = best_trip(peer, long_length, 4);
    if (rank_ > peer) return;
    trials_[peer].latency = static_cast<float>(short_trip.count() / 2 * 1e6);
    trials_[peer].bandwidth = static_cast<float>(2 * long_length / long_trip.count() / 1e9);
}

// The lower rank sends, the higher echoes, and the lower checks what comes back. The best time says most
// about the way itself, and least about what else the hosts are doing.
std::chrono::duration<double> Prober::best_trip(int peer, std::size_t length, std::uint32_t least_trips) {
    buffers_.back().resize(2 * long_length);
    const std::span out(buffers_.back().data(), length);
    const std::span in(buffers_.back().data() + long_length, length);

    Clock::duration best = Clock::duration::max();
    const Clock::time_point end = Clock::now() + time_to_try;
    for (std::uint32_t trip = 0, last = 0; last == 0; ++trip) {
        if (rank_ > peer) {
            last = finish(peer, start_receive(peer, bounce, in), 2 * timeout_).data;
            finish(peer, start_send(peer, bounce, in), 2 * timeout_);
            continue;
        }
        for (std::size_t offset = 0; offset < length; ++offset) out[offset] = pattern_at(offset, trip);
        const Clock::time_point start = Clock::now();
        last = trip + 1 >= least_trips && start >= end ? 1 : 0;
        tern_request_t* const echo = start_receive(peer, bounce, in);
        finish(peer, start_send(peer, bounce, out, TERN_SEND_DATA(last)), 2 * timeout_);
        finish(peer, echo, 2 * timeout_);
        best = std::min(best, Clock::now() - start);
        if (!std::ranges::equal(in, out))
            throw Failure{Health::corrupts,
                          fmt::format("{} bytes came back changed from rank {}", length, peer)};
    }
    return best;
}

// Rank 0 waits for a report only from the ranks that it found healthy.
void Prober::report() {
    if (!works(trials_[0].health)) return;
    attempt(0, Health::fails_under_load, [&] {
        finish(0, start_send(0, error_report, std::as_bytes(std::span(first_error_))), patience_);
        finish(0, start_send(0, trial_report, std::as_bytes(std::span(trials_))), patience_);
    });
}

JobMap Prober::gather() {
    JobMap map(size_);
    const auto record = [&](int rank, const std::vector<Trial>& trials) {
        for (int peer = 0; peer < size_; ++peer)
            if (peer != rank) map.record(rank, peer, trials[peer]);
    };

    std::vector<Trial> trials(size_);
    for (int rank = 1; rank < size_; ++rank) {
        if (!works(trials_[rank].health)) continue;
        attempt(rank, Health::fails_under_load, [&] {
            std::vector<std::byte>& buffer = buffers_.back();
            buffer.assign(std::max(first_error_.size(), std::span(trials).size_bytes()), {});
            finish(rank, start_receive(rank, error_report, buffer), patience_);
            map.errors[rank] = reinterpret_cast<const char*>(buffer.data());
            finish(rank, start_receive(rank, trial_report, buffer), patience_);
            std::memcpy(trials.data(), buffer.data(), std::span(trials).size_bytes());
            record(rank, trials);
        });
    }
    record(0, trials_);
    map.errors[0] = first_error_.data();
    for (int rank = 0; rank < size_; ++rank) map.hosts[rank] = peer_info(endpoint_, rank).host;
    map.judge();
    return map;
}

void Prober::expect_success(tern_result_t result) {
    if (result != TERN_OK) throw Failure{Health::unknown, tern_error_message()};
}

tern_request_t* Prober::start_send(int peer, Tag tag, std::span<const std::byte> message,
                                   std::uint64_t flags) {
    tern_request_t* request = nullptr;
    expect_success(
        tern_isend(endpoint_, message.data(), message.size(), peer, tag, flags, nullptr, &request));
    return request;
}

tern_request_t* Prober::start_receive(int peer, Tag tag, std::span<std::byte> message) {
    tern_request_t* request = nullptr;
    expect_success(
        tern_irecv(endpoint_, message.data(), message.size(), peer, tag, TERN_EXACT_TAG, nullptr, &request));
    return request;
}

tern_status_t Prober::finish(int peer, tern_request_t* request, Duration timeout) {
    tern_status_t status{};
    const tern_result_t result = tern_wait_for(endpoint_, &request, std::max(timeout, 0ns).count(), &status);
    if (result == TERN_PENDING)
        throw Failure{Health::unknown, fmt::format("rank {} did not answer in time", peer)};
    expect_success(result);
    return status;
}

template <typename Step>
void Prober::attempt(int peer, Health otherwise, Step step) {
    try {
        step();
    } catch (const Failure& failure) {
        if (!works(trials_[peer].health)) return;
        trials_[peer].health = failure.health == Health::unknown ? otherwise : failure.health;
        if (first_error_[0] == '\0') failure.message.copy(first_error_.data(), first_error_.size() - 1);
        buffers_.emplace_back();
    }
}

} // namespace tern::tools::info
