// Waiting costs little, and what a rank has started goes on while it makes no calls.
#include "../transfer.hpp"

#include <poll.h>
#include <sys/resource.h>

#include <thread>

namespace tern::test {
namespace {

// Every rank but the last waits while the last sleeps, once in each kind of wait.
void idle_wait(Job& job) {
    const auto pause = job.quick ? 1500ms : 10'000ms;
    for (const bool sending : {false, true}) {
        circulate(job, {8});
        if (job.rank == job.last()) {
            std::this_thread::sleep_for(pause);
            for (int peer = 0; peer < job.last(); ++peer)
                sending ? receive(job, peer, {8}) : send(job, peer, {8});
            continue;
        }
        const double before = cpu_seconds();
        sending ? send(job, job.last(), {8}, TERN_SEND_SYNC) : receive(job, job.last(), {8});
        CHECK_THAT(cpu_seconds() - before, <, 0.02 * std::chrono::duration<double>(pause).count());
    }
}

// An endpoint with nothing to do, in a program that is away.
void idle_endpoint(Job& job) {
    circulate(job, {job.long_length()});
    job.barrier();
    const double before = cpu_seconds();
    std::this_thread::sleep_for(2s);
    CHECK_THAT(cpu_seconds() - before, <, 0.02);
}

long context_switches() {
    rusage usage{};
    getrusage(RUSAGE_THREAD, &usage);
    return usage.ru_nvcsw + usage.ru_nivcsw;
}

// With more ranks than cores, a rank that spun would keep its core for a whole time slice, milliseconds, at
// each hop. Other load on the host gives a lap more turns on the core, but makes none of them longer.
template <typename Wait>
void pass_token(const Job& job, Wait wait) {
    const std::size_t laps = 400 / static_cast<std::size_t>(job.size);
    circulate(job, {8});
    job.barrier();
    const double before = cpu_seconds();
    const long switches_before = context_switches();
    for (std::uint64_t lap = 0; lap < laps; ++lap) {
        if (job.rank == 0) send(job, job.next(), {8, lap});
        Receive token(job, job.previous(), 8);
        CHECK_OK(wait(token));
        token.verify(job.previous(), {8, lap});
        if (job.rank != 0) send(job, job.next(), {8, lap});
    }
    const long turns = std::max(context_switches() - switches_before, static_cast<long>(laps));
    const double microseconds_per_turn = (cpu_seconds() - before) * 1e6 / static_cast<double>(turns);
    CHECK_THAT(microseconds_per_turn, <, 700);
}

void token_ring(Job& job) {
    pass_token(job, [](Receive& token) { return token.outcome(); });
    pass_token(job, [](Receive& token) {
        tern_result_t result = TERN_PENDING;
        while (result == TERN_PENDING) result = tern_test(token.endpoint, &token.request, &token.status);
        return result;
    });
}

// The program sleeps only in poll(), on the endpoint's descriptor.
void event_loop(Job& job) {
    for (std::uint64_t round = 0; round < job.amount(40, 8); ++round) {
        const Message message{round % 4 == 3 ? job.long_length() : round, round};
        Receive incoming(job, job.previous(), message.length);
        if (round % 2 == 0 && job.rank == 0) std::this_thread::sleep_for(3ms);
        const Send outgoing(job, job.next(), message);
        for (int open = 2; open > 0;) {
            pollfd watched{.events = POLLIN};
            CHECK_OK(tern_arm(job.endpoint, &watched.fd));
            CHECK_THAT(poll(&watched, 1, -1), ==, 1);
            tern_status_t status{};
            for (tern_request_t* done = nullptr; tern_ipeek(job.endpoint, &done, nullptr) != TERN_PENDING;
                 --open)
                CHECK_OK(
                    tern_test(job.endpoint, &done, done == incoming.request ? &incoming.status : &status));
        }
        incoming.verify(job.previous(), message);
    }
}

// The same ranks on endpoints of their own, to talk over while the job's endpoints get no calls.
struct SideChannel : Job {
    explicit SideChannel(const Job& job) : Job(job) {
        const std::array<const char*, 2> options{"TERN_FAULTS=", nullptr};
        CHECK_OK(tern_open(options.data(), &endpoint));
        tern_address_t own{};
        CHECK_OK(tern_get_address(endpoint, &own));
        int peer = 0;
        for (const tern_address_t& address : job.gather(own))
            CHECK_OK(tern_add_peer(endpoint, &address, &peer));
        job.barrier();
    }
    SideChannel(const SideChannel&) = delete;
    ~SideChannel() { CHECK_OK(tern_close(endpoint)); }
};

template <typename Action>
void for_each_kind_of_message(const Job& job, Action action) {
    std::uint64_t number = 0;
    for (std::size_t round = 0; round < job.amount(4, 1); ++round)
        for (const std::size_t length : {std::size_t{8}, 20 * kib, 2 * mib})
            action(Message{length, ++number});
}

void sender_computes(Job& job) {
    const SideChannel side(job);
    for_each_kind_of_message(job, [&](Message message) {
        // Alone, and at the end of a burst, which may be held for packing.
        for (const std::size_t burst : {0U, 30U}) {
            std::vector<Send> sends;
            if (job.rank == 0) {
                while (sends.size() < burst) sends.emplace_back(job, job.last(), Message{8});
                sends.emplace_back(job, job.last(), message);
            } else if (job.rank == job.last()) {
                for (std::size_t index = 0; index < burst; ++index) receive(job, 0, {8});
                receive(job, 0, message);
            }
            side.barrier();
            for (Send& outgoing : sends) outgoing.finish();
        }
    });
}

void receiver_computes(Job& job) {
    const SideChannel side(job);
    for_each_kind_of_message(job, [&](Message message) {
        Receive incoming(job, job.previous(), message.length);
        side.barrier();
        if (job.rank == 0) {
            Send doomed(job, job.next(), {message.length, 0, 1}, TERN_SEND_SYNC);
            send(job, job.next(), message, TERN_SEND_SYNC);
            CHECK_OK(tern_cancel(job.endpoint, doomed.request));
            CHECK_RESULT(doomed.outcome(), TERN_CANCELLED);
        }
        side.barrier();
        if (job.rank != 0) send(job, job.next(), message);
        incoming.finish(job.previous(), message);
    });
}

// Looks at a buffer that Tern may be writing to, which only a test has reason to do.
__attribute__((no_sanitize("thread"), noinline)) std::byte peek(const volatile std::byte* byte) {
    return *byte;
}

void both_compute(Job& job) {
    for_each_kind_of_message(job, [&](Message message) {
        const Buffer expected(message.length, Payload(job.previous(), message.number));
        Receive incoming(job, job.previous(), message.length);
        Send outgoing(job, job.next(), message);
        for (std::size_t offset = message.length - 8; offset < message.length; ++offset)
            while (peek(incoming.buffer.data() + offset) != expected.data()[offset])
                std::this_thread::sleep_for(1ms);
        incoming.finish(job.previous(), message);
        outgoing.finish();
    });
}

const Cases cases{
    {"event_loop", Case::standard, event_loop},
    {"both_compute", Case::standard, both_compute},
    {"sender_computes", Case::by_name, sender_computes},
    {"receiver_computes", Case::by_name, receiver_computes},
    {"idle_wait", Case::by_name, idle_wait},
    {"idle_endpoint", Case::by_name, idle_endpoint},
    {"token_ring", Case::by_name, token_ring},
};

} // namespace
} // namespace tern::test
