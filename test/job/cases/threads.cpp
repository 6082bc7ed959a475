// Many threads on one endpoint.
#include "../transfer.hpp"

#include <atomic>
#include <thread>

namespace tern::test {
namespace {

void poll_until_received(const Job& job, Message message) {
    Receive incoming(job, job.previous(), message.length, message.tag);
    tern_result_t result = TERN_PENDING;
    while (result == TERN_PENDING) result = tern_test(job.endpoint, &incoming.request, &incoming.status);
    CHECK_OK(result);
    incoming.verify(job.previous(), message);
}

void probe_and_receive(const Job& job, Message message) {
    tern_message_t* claimed = nullptr;
    tern_status_t status{};
    CHECK_OK(tern_mprobe(job.endpoint, TERN_ANY_SOURCE, message.tag, TERN_EXACT_TAG, TERN_FOREVER, &claimed,
                         &status));
    Receive(job, claimed, status.length).finish(job.previous(), message);
}

void cancel_both_ways(const Job& job, std::uint64_t unused_tag) {
    Receive incoming(job, TERN_ANY_SOURCE, 8, unused_tag);
    Send outgoing(job, job.next(), {8, 0, unused_tag + 1}, TERN_SEND_SYNC);
    CHECK_OK(tern_cancel(job.endpoint, incoming.request));
    CHECK_OK(tern_cancel(job.endpoint, outgoing.request));
    CHECK_RESULT(incoming.outcome(), TERN_CANCELLED);
    CHECK_RESULT(outgoing.outcome(), TERN_CANCELLED);
}

void work(const Job& job, std::uint64_t tag) {
    for (std::uint64_t round = 0; round < job.amount(100, 12); ++round) {
        const std::uint64_t choice = scramble(round * 8 + tag);
        const Message message{choice % 16 == 0 ? job.long_length() : choice % 3000, round * 8 + tag, tag};
        Send outgoing(job, job.next(), message, round % 5 == 0 ? TERN_SEND_SYNC : 0);
        switch ((round + tag) % 8) {
        case 0: poll_until_received(job, message); break;
        case 1:
        case 2: probe_and_receive(job, message); break;
        case 3: cancel_both_ways(job, 100 + tag * 2); [[fallthrough]];
        default: receive(job, job.previous(), message);
        }
        outgoing.finish();
    }
}

// One thread stays blocked in a receive while seven others send, poll, probe and cancel.
void threads(Job& job) {
    std::thread blocked([&] { receive(job, job.previous(), {64}); });
    std::vector<std::thread> workers;
    for (std::uint64_t tag = 1; tag < 8; ++tag) workers.emplace_back(work, std::cref(job), tag);
    for (std::thread& worker : workers) worker.join();
    send(job, job.next(), {64});
    blocked.join();
}

// Threads compete for one stream of messages: each goes to exactly one of them.
void competing_threads(Job& job) {
    const std::size_t each = job.amount(500, 50);
    std::vector<std::atomic<int>> taken(each * 4);
    const auto message = [](std::uint64_t number) { return Message{scramble(number) % 500, number}; };
    const auto consume = [&] {
        for (std::size_t round = 0; round < each; ++round) {
            Receive incoming(job, TERN_ANY_SOURCE, 500);
            CHECK_OK(incoming.outcome());
            incoming.verify(job.previous(), message(incoming.status.data));
            CHECK_THAT(++taken.at(incoming.status.data), ==, 1);
        }
    };
    std::array consumers{std::thread(consume), std::thread(consume), std::thread(consume),
                         std::thread(consume)};
    std::vector<Send> sends;
    while (sends.size() < taken.size()) sends.emplace_back(job, job.next(), message(sends.size()));
    for (Send& outgoing : sends) outgoing.finish();
    for (std::thread& consumer : consumers) consumer.join();
}

const Cases cases{
    {"threads", Case::standard, threads},
    {"competing_threads", Case::standard, competing_threads},
};

} // namespace
} // namespace tern::test
