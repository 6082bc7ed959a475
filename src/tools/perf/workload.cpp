#include "tools/perf/workload.hpp"

#include "tools/command.hpp"

#include <fmt/core.h>

#include <numeric>
#include <random>

namespace tern::tools::perf {

void compute(std::uint64_t steps) {
    for (std::uint64_t value = 1; steps != 0; --steps) {
        value *= value + 1;
        asm volatile("" : "+r"(value)); // keeps the optimiser from dropping the work
    }
}

Workload::Workload(Partner partner, Role role, Case measured, bool register_memory)
    : partner_(partner), leads_(role == Role::leader), case_(measured), registered_(register_memory),
      payloads_(measured.size, measured.test == Test::latency ? 2 : measured.depth),
      requests_(measured.depth), send_order_(measured.depth) {
    std::iota(send_order_.begin(), send_order_.end(), 0);
    std::ranges::shuffle(send_order_, std::minstd_rand());
    if (registered_) require(tern_register_memory(partner_.endpoint, payloads_.at(0), payloads_.bytes()));
}

Workload::~Workload() {
    if (registered_) tern_release_memory(partner_.endpoint, payloads_.at(0));
}

void Workload::run(const Batch& batch, Timings& timings) {
    check_ = batch.check;
    timings.pause();
    for (std::uint64_t round = 0; round < batch.rounds; ++round) {
        switch (case_.test) {
        case Test::latency: ping_pong(timings); break;
        case Test::rate:
        case Test::bandwidth: stream(); break;
        case Test::expected:
        case Test::unexpected:
        case Test::wildcard: match(); break;
        case Test::send_overlap:
        case Test::receive_overlap: overlap(batch.steps); break;
        }
        if (leads_ && case_.test != Test::latency) timings.lap();
        serial_ += case_.depth + 1;
    }
}

// Message 0 goes out, and message 1 comes back.
void Workload::ping_pong(Timings& timings) {
    for (std::size_t index = 0; index < 2; ++index) {
        if (leads_ == (index == 0)) {
            payloads_.write(index, serial_ + index, check_);
            require(tern_send(partner_.endpoint, payloads_.at(index), case_.size, partner_.rank, 0, 0));
            // Reading the clock while the message is on its way adds nothing to the round trip.
            if (leads_) timings.lap();
        } else {
            require(tern_recv(partner_.endpoint, payloads_.at(index), case_.size, partner_.rank, 0,
                              TERN_EXACT_TAG, nullptr));
            verify(index);
        }
    }
}

void Workload::stream() {
    if (leads_) {
        for (std::size_t index = 0; index < case_.depth; ++index) start_send(index, 0);
        finish_requests();
        await_signal();
    } else {
        for (std::size_t index = 0; index < case_.depth; ++index) start_receive(index, 0, partner_.rank);
        finish_receives();
        signal();
    }
}

// Each message has a tag of its own, and they are sent in another order than they are asked for.
void Workload::match() {
    const bool receives_first = case_.test != Test::unexpected;
    if (leads_) {
        if (receives_first) await_signal();
        for (const std::size_t index : send_order_) start_send(index, index);
        if (!receives_first) signal();
        finish_requests();
        if (!receives_first) await_signal();
    } else {
        const int source = case_.test == Test::wildcard ? TERN_ANY_SOURCE : partner_.rank;
        if (!receives_first) await_signal();
        for (std::size_t index = 0; index < case_.depth; ++index) start_receive(index, index, source);
        if (receives_first) signal();
        finish_receives();
        if (!receives_first) signal();
    }
}

// The leader computes between starting its side of a transfer and waiting for it.
void Workload::overlap(std::uint64_t steps) {
    const bool leader_sends = case_.test == Test::send_overlap;
    if (leads_ == leader_sends) {
        if (!leads_) await_signal();
        start_send(0, 0);
        if (leads_) compute(steps);
        finish_requests();
        if (leads_) await_signal();
    } else {
        start_receive(0, 0, partner_.rank);
        if (leads_) {
            signal();
            compute(steps);
        }
        finish_receives();
        if (!leads_) signal();
    }
}

void Workload::start_send(std::size_t index, std::uint64_t tag) {
    payloads_.write(index, serial_ + index, check_);
    require(tern_isend(partner_.endpoint, payloads_.at(index), case_.size, partner_.rank, tag,
                       TERN_SEND_ELIDE, nullptr, &requests_[index]));
}

void Workload::start_receive(std::size_t index, std::uint64_t tag, int source) {
    require(tern_irecv(partner_.endpoint, payloads_.at(index), case_.size, source, tag, TERN_EXACT_TAG,
                       nullptr, &requests_[index]));
}

void Workload::finish_requests() {
    require(tern_wait_all(partner_.endpoint, requests_.size(), requests_.data(), nullptr));
}

void Workload::finish_receives() {
    finish_requests();
    for (std::size_t index = 0; index < case_.depth; ++index) verify(index);
}

void Workload::verify(std::size_t index) const {
    if (!payloads_.holds(index, serial_ + index, check_)) [[unlikely]]
        throw std::runtime_error(
            fmt::format("a message of {} bytes from rank {} arrived with wrong contents in the {} test",
                        case_.size, partner_.rank, traits_of(case_.test).name));
}

void Workload::signal() const {
    require(tern_send(partner_.endpoint, nullptr, 0, partner_.rank, signal_tag, 0));
}

void Workload::await_signal() const {
    require(tern_recv(partner_.endpoint, nullptr, 0, partner_.rank, signal_tag, TERN_EXACT_TAG, nullptr));
}

} // namespace tern::tools::perf
