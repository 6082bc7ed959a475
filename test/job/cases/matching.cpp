// Which receive gets which message: order, masks, probes, synchronous sends and cancelling.
#include "../transfer.hpp"

#include <deque>

namespace tern::test {
namespace {

// `count` messages meet the receives that `post` makes, both early and late, and `finish` checks those.
void exchange_many(const Job& job, std::size_t count, auto message, auto post, auto finish) {
    for (const Posted posted : {Posted::early, Posted::late}) {
        std::vector<Send> sends;
        std::vector<Receive> receives;
        arrange(
            job, posted,
            [&] {
                while (sends.size() < count) sends.emplace_back(job, job.next(), message(sends.size()));
            },
            [&] {
                while (receives.size() < count) receives.push_back(post(receives.size()));
            });
        for (std::size_t place = count; place-- > 0;) finish(receives[place], place);
        for (Send& outgoing : sends) outgoing.finish();
        job.barrier();
    }
}

// A short message never passes a long one, whichever kind of receive is waiting.
void order(Job& job) {
    const std::size_t capacity = job.long_length();
    const auto message = [&](std::uint64_t number) {
        return Message{number % 2 == 0 ? capacity - number : number, number, 7};
    };
    const auto post = [&](std::size_t place) {
        return Receive(job, place % 3 == 0 ? TERN_ANY_SOURCE : job.previous(), capacity, 7,
                       place % 4 < 2 ? any_test_tag : TERN_EXACT_TAG);
    };
    exchange_many(job, job.amount(24, 8), message, post, [&](Receive& incoming, std::size_t place) {
        incoming.finish(job.previous(), message(place));
    });
}

// Deep queues with more shapes of receive than the matcher indexes, taken in reverse.
void masks(Job& job) {
    const std::size_t count = job.amount(4096, 200);
    // The number sits in the middle of the tag, between bits that some masks leave out.
    const auto message = [](std::uint64_t number) {
        return Message{number % 40, number, (scramble(number) & 0x7fff'0000'0000'00ff) | number << 8};
    };
    const auto post = [&](std::size_t place) {
        const std::uint64_t number = count - 1 - place;
        const std::uint64_t ignored = number % 6 | number % 2 << 62;
        return Receive(job, number % 7 < 3 ? TERN_ANY_SOURCE : job.previous(), 40,
                       message(number).tag ^ ignored, ~ignored);
    };
    exchange_many(job, count, message, post, [&](Receive& incoming, std::size_t place) {
        incoming.finish(job.previous(), message(count - 1 - place));
    });
}

void probes(Job& job) {
    for (const std::size_t length : {std::size_t{0}, std::size_t{100}, 20 * kib, job.long_length()}) {
        const Message first{length, 1, 5};
        const Message second{length + 1, 2, 5};
        std::array sends{Send(job, job.next(), first), Send(job, job.next(), second)};
        tern_status_t status{};
        CHECK_OK(tern_probe(job.endpoint, TERN_ANY_SOURCE, 0, any_test_tag, TERN_FOREVER, &status));
        CHECK(status.peer == job.previous() && status.tag == 5 && status.length == length &&
              status.data == 1);
        CHECK_OK(tern_iprobe(job.endpoint, job.previous(), 5, TERN_EXACT_TAG, &status));
        CHECK_THAT(status.data, ==, 1);

        tern_message_t* claimed = nullptr;
        CHECK_OK(tern_improbe(job.endpoint, job.previous(), 5, TERN_EXACT_TAG, &claimed, &status));
        receive(job, job.previous(), second);
        Receive(job, claimed, status.length).finish(job.previous(), first);
        for (Send& outgoing : sends) outgoing.finish();
    }
}

// Neither arriving nor being probed completes a synchronous send; a posted receive does, with no wait on it.
void synchronous(Job& job) {
    for (const std::size_t length : {std::size_t{0}, std::size_t{8}, 20 * kib, job.long_length()}) {
        Send outgoing(job, job.next(), {length, length}, TERN_SEND_SYNC);
        CHECK_OK(tern_probe(job.endpoint, job.previous(), 0, TERN_EXACT_TAG, TERN_FOREVER, nullptr));
        job.barrier();
        CHECK_RESULT(tern_wait_for(job.endpoint, &outgoing.request, timeout(2ms), nullptr), TERN_PENDING);
        job.barrier();
        Receive incoming(job, job.previous(), length);
        outgoing.finish();
        job.barrier();
        incoming.finish(job.previous(), {length, length});
    }
}

// Every rank races for rank 0's any-source receives, a third of which are cancelled as soon as posted.
void any_source_race(Job& job) {
    const std::size_t each = job.amount(1000, 100);
    const std::size_t capacity = job.long_length();
    const auto message = [&](std::uint64_t number) {
        return Message{number % 100 == 99 ? capacity : number % 100, number};
    };
    std::vector<Send> sends;
    while (sends.size() < each) sends.emplace_back(job, 0, message(sends.size()));

    std::vector<std::uint64_t> received(static_cast<std::size_t>(job.size));
    std::deque<Receive> open;
    std::uint64_t attempt = 0;
    for (std::size_t left = job.rank == 0 ? each * received.size() : 0; left > 0; open.pop_front()) {
        while (open.size() < std::min<std::size_t>(left, 4)) {
            open.emplace_back(job, TERN_ANY_SOURCE, capacity);
            if (scramble(++attempt) % 3 == 0) CHECK_OK(tern_cancel(job.endpoint, open.back().request));
        }
        Receive& oldest = open.front();
        const tern_result_t result = oldest.outcome();
        if (result == TERN_CANCELLED) {
            CHECK(oldest.buffer.untouched_beyond(0));
            continue;
        }
        CHECK_OK(result);
        oldest.verify(oldest.status.peer,
                      message(received.at(static_cast<std::size_t>(oldest.status.peer))++));
        --left;
    }
    for (Send& outgoing : sends) outgoing.finish();
}

// Whether the receiver has seen the message or not, and with its neighbours in the queue unharmed.
void cancel_unmatched_send(Job& job) {
    for (const bool seen : {false, true}) {
        for (const std::size_t length : {std::size_t{0}, std::size_t{8}, 20 * kib, job.long_length()}) {
            Send before(job, job.next(), {8, 1, 1});
            Send doomed(job, job.next(), {length, 2}, length == job.long_length() ? 0 : TERN_SEND_SYNC);
            Send after(job, job.next(), {8, 3});
            if (seen) job.barrier();
            CHECK_OK(tern_cancel(job.endpoint, doomed.request));
            CHECK_RESULT(doomed.outcome(), TERN_CANCELLED);
            job.barrier();
            receive(job, job.previous(), {8, 3});
            receive(job, job.previous(), {8, 1, 1});
            before.finish();
            after.finish();
        }
    }
}

// Both sides must agree on who won.
void cancel_send_race(Job& job) {
    const std::array lengths{std::size_t{8}, 20 * kib, job.long_length()};
    for (std::uint64_t round = 0; round < job.amount(90, 12); ++round) {
        const Message message{lengths[round % lengths.size()], round, round};
        Send outgoing(job, job.next(), message, round % 2 == 0 ? TERN_SEND_SYNC : 0);
        const std::uint64_t choice = scramble(round * 64 + static_cast<std::uint64_t>(job.rank));
        const bool cancel_first = choice % 2 == 0;
        if (cancel_first) CHECK_OK(tern_cancel(job.endpoint, outgoing.request));
        for (std::uint64_t poll = 0; poll < choice / 2 % 4; ++poll) CHECK_OK(tern_progress(job.endpoint));
        Receive incoming(job, job.previous(), message.length, message.tag);
        if (!cancel_first) CHECK_OK(tern_cancel(job.endpoint, outgoing.request));

        const tern_result_t result = outgoing.outcome();
        if (result != TERN_CANCELLED) CHECK_OK(result);
        if (job.pass(result == TERN_CANCELLED ? 1 : 0) == 0) {
            incoming.finish(job.previous(), message);
            continue;
        }
        CHECK_OK(tern_cancel(job.endpoint, incoming.request));
        CHECK_RESULT(incoming.outcome(), TERN_CANCELLED);
        CHECK(incoming.buffer.untouched_beyond(0));
    }
}

// Each request comes out of the completed queue once, with its own context.
void completed_queue(Job& job) {
    constexpr std::size_t count = 12;
    const auto length = [&](std::size_t number) { return number % 4 == 0 ? job.long_length() : number; };
    std::deque<Buffer> buffers;
    for (std::size_t number = 0; number < count; ++number) {
        tern_request_t* request = nullptr;
        Buffer& in = buffers.emplace_back(length(number));
        CHECK_OK(tern_irecv(job.endpoint, in.data(), in.size(), job.previous(), number, TERN_EXACT_TAG, &in,
                            &request));
        Buffer& out = buffers.emplace_back(length(number), Payload(job.rank, number));
        CHECK_OK(tern_isend(job.endpoint, out.data(), out.size(), job.next(), number, 0, &out, &request));
    }
    std::vector<int> completions(buffers.size());
    for (std::size_t left = buffers.size(); left > 0;) {
        std::array<tern_status_t, 5> statuses{};
        std::size_t reaped = 0;
        CHECK_OK(tern_reap(job.endpoint, statuses.size(), TERN_FOREVER, statuses.data(), &reaped));
        for (const tern_status_t& status : std::span(statuses).first(reaped)) {
            CHECK_OK(status.result);
            const bool is_receive = status.context == &buffers.at(status.tag * 2);
            const std::size_t index = status.tag * 2 + (is_receive ? 0 : 1);
            CHECK(status.context == &buffers[index] && ++completions[index] == 1);
            CHECK_THAT(status.peer, ==, is_receive ? job.previous() : job.next());
            CHECK(buffers[index].holds({is_receive ? job.previous() : job.rank, status.tag}, status.length));
            --left;
        }
    }
    tern_request_t* request = nullptr;
    CHECK_RESULT(tern_ipeek(job.endpoint, &request, nullptr), TERN_PENDING);
}

const Cases cases{
    {"order", Case::standard, order},
    {"masks", Case::standard, masks},
    {"probes", Case::standard, probes},
    {"synchronous", Case::standard, synchronous},
    {"any_source_race", Case::standard, any_source_race},
    {"cancel_unmatched_send", Case::standard, cancel_unmatched_send},
    {"cancel_send_race", Case::standard, cancel_send_race},
    {"completed_queue", Case::standard, completed_queue},
};

} // namespace
} // namespace tern::test
