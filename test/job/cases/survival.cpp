// A slow or stopped rank is never taken for dead, and a dead one always is.
// The `killed` cases each kill the last rank, and need a launcher that lets the others go on.
#include "../transfer.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <thread>

namespace tern::test {
namespace {

constexpr auto peer_timeout = 2s;

void shorten_timeout(const Job& job) {
    job.barrier();
    CHECK_OK(
        tern_set_option(job.endpoint, "peer_timeout", (std::to_string(peer_timeout.count()) + "s").c_str()));
}

// A receive and a long send are open across `interlude`.
template <typename Interlude>
void exchange_across(const Job& job, Interlude interlude) {
    const Message message{job.long_length()};
    Send outgoing(job, job.next(), message);
    Receive reply(job, job.previous(), 8, 1);
    interlude();
    receive(job, job.previous(), message);
    send(job, job.next(), {8, 0, 1});
    reply.finish(job.previous(), {8, 0, 1});
    outgoing.finish();
}

void computes_past_timeout(Job& job) {
    shorten_timeout(job);
    exchange_across(job, [&] {
        if (job.rank == job.last()) std::this_thread::sleep_for(3 * peer_timeout);
    });
}

// Stops every thread of this process.
void stop_for(std::chrono::seconds span) {
    sigevent event{};
    event.sigev_notify = SIGEV_SIGNAL;
    event.sigev_signo = SIGCONT;
    timer_t timer{};
    const itimerspec repeatedly{.it_interval = {.tv_nsec = 100'000'000},
                                .it_value = {.tv_sec = span.count()}};
    CHECK(timer_create(CLOCK_MONOTONIC, &event, &timer) == 0 &&
          timer_settime(timer, 0, &repeatedly, nullptr) == 0);
    raise(SIGSTOP);
    timer_delete(timer);
}

void one_rank_stopped(Job& job) {
    job.barrier();
    if (job.rank == job.last()) stop_for(3s);
    if (job.rank == 0) std::this_thread::sleep_for(100ms);
    const std::uint64_t before = counter(job.endpoint, "packets_sent");
    if (job.rank == 0) send(job, job.last(), {8}, TERN_SEND_SYNC);
    if (job.rank == job.last()) receive(job, 0, {8});
    // A fixed timer of a few round trips would have sent thousands.
    CHECK_THAT(counter(job.endpoint, "packets_sent") - before, <, 100);
}

// As a batch system suspends a job: time in which nobody ran is nobody's silence.
void all_ranks_stopped(Job& job) {
    shorten_timeout(job);
    exchange_across(job, [] { stop_for(2 * peer_timeout); });
}

// Both ranks fail, and neither hangs: the one that was given up is told so.
void stopped_past_timeout(Job& job) {
    shorten_timeout(job);
    exchange_across(job, [&] {
        if (job.rank == job.last()) stop_for(3 * peer_timeout);
    });
}

void come_late(Job& job) {
    if (job.rank != job.last()) return;
    std::this_thread::sleep_for(2 * peer_timeout);
    CHECK_THAT(counter(job.endpoint, "peers_lost"), ==, 0);
}

// Runs until the file that STOP_FILE names exists, while a script does things to the network.
void until_told(Job& job) {
    const char* stop_file = std::getenv("STOP_FILE");
    CHECK(stop_file != nullptr);
    for (std::uint64_t round = 0; job.sum(access(stop_file, F_OK) == 0 ? 1 : 0) == 0; ++round) {
        circulate(job, {round % 2 == 0 ? mib : 100, round});
        if (round == 4 && job.rank == 0) std::fputs("under way\n", stderr);
        std::this_thread::sleep_for(5ms);
    }
    for (std::uint64_t round = 0; round < 8; ++round) circulate(job, {mib, round});
}

void die(int /*signal*/ = 0) { raise(SIGKILL); }

// The last rank runs `last_act`, and every other must get an error from `depend` that names it.
template <typename LastAct, typename Depend>
void lose_last_rank(Job& job, LastAct last_act, Depend depend) {
    std::array<char, 64> own_host{};
    gethostname(own_host.data(), own_host.size() - 1);
    const std::string host = job.gather(own_host).back().data();
    const int victim = job.last();
    shorten_timeout(job);
    if (job.rank == victim) {
        last_act();
        die();
    }
    CHECK_RESULT(depend(victim), TERN_ERR_PEER_LOST);
    CHECK_CONTAINS(tern_error_message(), "rank " + std::to_string(victim));
    CHECK_CONTAINS(tern_error_message(), host);

    CHECK_RESULT(tern_send(job.endpoint, nullptr, 0, victim, 0, 0), TERN_ERR_PEER_LOST);
    CHECK_RESULT(tern_recv(job.endpoint, nullptr, 0, victim, 0, TERN_EXACT_TAG, nullptr), TERN_ERR_PEER_LOST);
    --job.size;
    circulate(job, {job.long_length(), 0, 9});
}

void linger() { std::this_thread::sleep_for(200ms); }

tern_result_t await_message(const Job& job, int victim) {
    return tern_recv(job.endpoint, nullptr, 0, victim, 0, TERN_EXACT_TAG, nullptr);
}

// Each new send must not restart the clock.
void killed_during_trickle(Job& job) {
    lose_last_rank(job, linger, [&](int victim) {
        tern_result_t result = TERN_OK;
        for (; result == TERN_OK; std::this_thread::sleep_for(50ms))
            result = tern_send(job.endpoint, nullptr, 0, victim, 0, 0);
        return result;
    });
}

void killed_during_receive(Job& job) {
    lose_last_rank(job, linger, [&](int victim) { return await_message(job, victim); });
}

void killed_during_probe(Job& job) {
    lose_last_rank(job, linger, [&](int victim) {
        return tern_probe(job.endpoint, victim, 0, TERN_EXACT_TAG, TERN_FOREVER, nullptr);
    });
}

void killed_before_matching(Job& job) {
    lose_last_rank(job, linger, [&](int victim) { return Send(job, victim, {8}, TERN_SEND_SYNC).outcome(); });
}

// What it sent in full is still there to be received.
void killed_after_sending(Job& job) {
    const Message words{2000, 0, 5};
    const auto send_to_all = [&] {
        for (int peer = 0; peer < job.last(); ++peer) send(job, peer, words, TERN_SEND_CONFIRM);
    };
    lose_last_rank(job, send_to_all, [&](int victim) { return await_message(job, victim); });
    receive(job, job.size, words);
}

void killed_after_closing(Job& job) {
    lose_last_rank(
        job, [&] { CHECK_OK(tern_close(job.endpoint)); },
        [&](int victim) { return await_message(job, victim); });
}

// For a job of two: nobody is left who could send.
void killed_as_last_possible_sender(Job& job) {
    lose_last_rank(job, linger, [&](int /*victim*/) { return await_message(job, TERN_ANY_SOURCE); });
}

// The child holds copies of the dead rank's descriptors and mappings, for longer than the others will wait.
void killed_leaving_child(Job& job) {
    const auto leave_child = [survivor = job.gather(getpid()).front()] {
        linger();
        if (fork() != 0) return;
        for (int tenths = 0; tenths < 2000 && kill(survivor, 0) == 0; ++tenths) usleep(100'000);
        _exit(0);
    };
    lose_last_rank(job, leave_child, [&](int victim) { return await_message(job, victim); });
}

constexpr std::size_t doomed_length = 64 * mib;
constexpr std::size_t fatal_offset = 3 * mib;

// Memory that kills the process which touches a page some way into it.
std::byte* fatal_buffer() {
    auto* start = static_cast<std::byte*>(
        mmap(nullptr, doomed_length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    CHECK(start != MAP_FAILED && mprotect(start + fatal_offset, 64 * kib, PROT_NONE) == 0);
    std::signal(SIGSEGV, die);
    return start;
}

void killed_while_it_receives(Job& job) {
    lose_last_rank(
        job, [&] { tern_recv(job.endpoint, fatal_buffer(), doomed_length, 0, 0, TERN_EXACT_TAG, nullptr); },
        [&](int victim) {
            return job.rank == 0 ? Send(job, victim, {doomed_length}).outcome() : await_message(job, victim);
        });
}

void killed_while_it_sends(Job& job) {
    lose_last_rank(
        job, [&] { tern_send(job.endpoint, fatal_buffer(), doomed_length, 0, 0, 0); },
        [&](int victim) {
            return job.rank == 0 ? Receive(job, victim, doomed_length).outcome() : await_message(job, victim);
        });
}

// It dies halfway through writing a short message where the others write theirs too.
void killed_within_a_record(Job& job) {
    const auto send_fatal_bytes = [&] {
        linger();
        tern_send(job.endpoint, fatal_buffer() + fatal_offset - 500, 1000, 0, 0, 0);
    };
    lose_last_rank(job, send_fatal_bytes, [&](int victim) { return await_message(job, victim); });
}

// Ranks come to finalize at different times, with a message that only finalize can still deliver.
void send_last_words(Job& job) {
    const std::uint64_t choice = scramble(static_cast<std::uint64_t>(getpid()));
    static const Buffer words(3000, Payload(job.rank, 0));
    std::this_thread::sleep_for(std::chrono::milliseconds(choice % 8));
    if (job.rank % 2 == 1) return receive(job, job.previous(), {words.size()});
    if (job.rank == job.last()) return;
    tern_request_t* request = nullptr;
    CHECK_OK(tern_isend(job.endpoint, words.data(), words.size(), job.next(), 0, 0, nullptr, &request));
    CHECK_OK(tern_detach(job.endpoint, &request));
}

const Cases cases{
    {"computes_past_timeout", Case::by_name, computes_past_timeout},
    {"one_rank_stopped", Case::by_name, one_rank_stopped},
    {"all_ranks_stopped", Case::by_name, all_ranks_stopped},
    {"stopped_past_timeout", Case::by_name, stopped_past_timeout},
    {"late_to_finalize", Case::by_name, [](Job& job) { shorten_timeout(job); }, nullptr, come_late},
    {"until_told", Case::by_name, until_told},
    {"killed_during_trickle", Case::by_name, killed_during_trickle},
    {"killed_during_receive", Case::by_name, killed_during_receive},
    {"killed_during_probe", Case::by_name, killed_during_probe},
    {"killed_before_matching", Case::by_name, killed_before_matching},
    {"killed_after_sending", Case::by_name, killed_after_sending},
    {"killed_after_closing", Case::by_name, killed_after_closing},
    {"killed_as_last_possible_sender", Case::by_name, killed_as_last_possible_sender},
    {"killed_within_a_record", Case::by_name, killed_within_a_record},
    {"killed_leaving_child", Case::by_name, killed_leaving_child},
    {"killed_while_it_receives", Case::by_name, killed_while_it_receives},
    {"killed_while_it_sends", Case::by_name, killed_while_it_sends},
    {.name = "last_words",
     .choice = Case::by_name,
     .run = [](Job& job) { circulate(job, {100}); },
     .before_finalize = send_last_words},
};

} // namespace
} // namespace tern::test
