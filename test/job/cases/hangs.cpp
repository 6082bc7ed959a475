// Programs with mistakes, and slow ones without. A script reads what Tern says about them.
#include "../transfer.hpp"

#include <cstdio>
#include <thread>

namespace tern::test {
namespace {

void begin(const Job& job) {
    job.barrier();
    if (job.rank == 0) std::fputs("under way\n", stderr);
}

// Works only while the message, of --count bytes, is buffered.
void send_first_ring(Job& job) {
    const Message message{job.amount(1, 1), 0, 4711};
    begin(job);
    send(job, job.next(), message);
    receive(job, job.previous(), message);
}

void wrong_tag(Job& job) {
    begin(job);
    if (job.rank == 0) {
        send(job, job.last(), {123, 0, 4711});
        receive(job, job.last(), {8, 0, 99});
    } else {
        receive(job, 0, {123, 0, 4712});
    }
}

void nobody_sends(Job& job) {
    begin(job);
    Receive(job, TERN_ANY_SOURCE, 8, 4711).outcome();
}

// Longer than a deadlock may take to be reported.
constexpr auto long_pause = 11s;

// The others wait for each other, and for a rank that is away.
void slow_rank(Job& job) {
    if (job.rank == 0) {
        std::this_thread::sleep_for(job.count == 0 ? long_pause : std::chrono::seconds(job.count));
        send(job, job.next(), {8, 0, 4711});
    }
    receive(job, job.previous(), {8, 0, 4711});
    if (job.rank != 0) send(job, job.next(), {8, 0, 4711});
}

// A cycle of waits, which `unblock` on rank 0 will end.
template <typename Unblock>
void wait_in_cycle(const Job& job, Unblock unblock) {
    Receive incoming(job, job.previous(), 8);
    if (job.rank == 0) unblock(incoming);
    incoming.finish(job.previous(), {8});
    if (job.rank != 0) send(job, job.next(), {8});
}

void slow_thread(Job& job) {
    std::jthread late;
    wait_in_cycle(job, [&](Receive& /*incoming*/) {
        late = std::jthread([&] {
            std::this_thread::sleep_for(long_pause);
            send(job, job.next(), {8});
        });
    });
}

void timed_wait(Job& job) {
    wait_in_cycle(job, [&](Receive& incoming) {
        CHECK_RESULT(tern_wait_for(job.endpoint, &incoming.request, timeout(long_pause), nullptr),
                     TERN_PENDING);
        send(job, job.next(), {8});
    });
}

// Ranks 0 and 1 wait for each other, but rank 0 would take a message from anyone.
void slow_possible_sender(Job& job) {
    if (job.rank == 0) {
        Receive(job, TERN_ANY_SOURCE, 8).finish(job.last(), {8});
        send(job, 1, {8});
    } else if (job.rank == 1) {
        receive(job, 0, {8});
    } else if (job.rank == job.last()) {
        std::this_thread::sleep_for(long_pause);
        send(job, 0, {8});
    }
}

void leave_message_unreceived(Job& job) {
    if (job.rank != job.last()) return;
    send(job, 0, {123, 0, 4711});
    // These would wait for their receives for ever.
    static std::array open{Send(job, 0, {300'007, 0, 4712}), Send(job, 0, {8, 0, 4713}, TERN_SEND_SYNC)};
    CHECK_OK(tern_detach(job.endpoint, &open[0].request));
}

const Cases cases{
    {"send_first_ring", Case::by_name, send_first_ring},
    {"wrong_tag", Case::by_name, wrong_tag},
    {"nobody_sends", Case::by_name, nobody_sends},
    {"slow_rank", Case::by_name, slow_rank},
    {"slow_thread", Case::by_name, slow_thread},
    {"timed_wait", Case::by_name, timed_wait},
    {"slow_possible_sender", Case::by_name, slow_possible_sender},
    {.name = "unreceived",
     .choice = Case::by_name,
     .run = [](Job&) {},
     .before_finalize = leave_message_unreceived},
};

} // namespace
} // namespace tern::test
