// When an isend leaves, and which share a datagram.
#include "reliable/simulation.hpp"
#include "unit.hpp"

namespace tern::test {
namespace {

struct Program : Simulation {
    Program() {
        for (Host* other : {&b, &c}) a.send(*other, 8);
        run_until_finished();
    }

    // Says how many datagrams left meanwhile.
    std::uint64_t send(const Host& to, std::size_t count, Departure departure = Departure::may_hold) {
        const std::uint64_t before = a.stats().packets_sent;
        a.departure = departure;
        a.send(to, 8, count);
        a.pump();
        return a.stats().packets_sent - before;
    }

    // Computes, and then waits. Says how many datagrams left at the wait.
    std::uint64_t wait_after(Duration work) {
        skip(work);
        const std::uint64_t before = a.stats().packets_sent;
        a.network->flush();
        const std::uint64_t left = a.stats().packets_sent - before;
        run_until_finished();
        return left;
    }

    void come_back_promptly(int times) {
        for (int i = 0; i < times; ++i) {
            send(b, 8);
            wait_after(1us);
        }
        a.network->take_held();
    }

    Host& a = add_host();
    Host& b = add_host();
    Host& c = add_host();
};

TEST(nothing_is_held_until_the_program_has_come_back_promptly) {
    Program program;
    CHECK_EQ(program.send(program.b, 8), 8);
    CHECK(!program.a.network->take_held());
    CHECK_EQ(program.wait_after(1us), 0);

    CHECK_EQ(program.send(program.b, 64), 1);
    CHECK(program.a.network->take_held());
    CHECK(!program.a.network->take_held());
    CHECK_EQ(program.wait_after(1us), 2);
    CHECK_EQ(program.b.peer(program.a).messages_received, 1 + 8 + 64);
}

TEST(lone_messages_and_blocking_sends_leave_at_once) {
    Program program;
    program.come_back_promptly(4);
    for (int i = 0; i < 3; ++i) {
        CHECK_EQ(program.send(program.b, 1), 1);
        Simulation::skip(10us);
    }
    for (int i = 0; i < 3; ++i) CHECK_EQ(program.send(program.c, 1) + program.send(program.b, 1), 2);
    for (int i = 0; i < 3; ++i) {
        program.a.network->flush();
        CHECK_EQ(program.send(program.b, 1), 1);
    }
    CHECK_EQ(program.send(program.b, 3, Departure::now), 3);
    CHECK(!program.a.network->take_held());
}

TEST(any_other_send_ends_a_burst) {
    Program program;
    program.come_back_promptly(4);
    CHECK_EQ(program.send(program.b, 5), 1);
    CHECK_EQ(program.send(program.c, 5), 2);
    CHECK_EQ(program.send(program.c, 1, Departure::now), 1);
    CHECK_EQ(program.wait_after(0us), 0);
}

// From the start, when its messages still leave one by one.
TEST(a_long_burst_may_come_back_later_and_still_be_held) {
    Program program;
    for (int round = 0; round < 6; ++round) {
        std::uint64_t left = 0;
        for (int part = 0; part < 60; ++part) {
            left += program.send(program.b, 8);
            Simulation::skip(1us);
        }
        if (round != 0) CHECK_LT(left, 60);
        program.wait_after(50us);
    }
}

TEST(a_program_that_computes_after_its_bursts_stops_being_held) {
    Program program;
    program.come_back_promptly(20);
    for (int round = 0; round < 20; ++round) {
        CHECK_EQ(program.send(program.b, 8), round < 2 ? 1 : 8);
        program.wait_after(100us);
    }
    program.come_back_promptly(12);
    CHECK_EQ(program.send(program.b, 8), 1);
}

TEST(a_long_burst_leaves_in_parts) {
    Program program;
    program.come_back_promptly(4);
    const std::uint64_t early = program.send(program.b, 1200);
    const std::uint64_t late = program.wait_after(0us);
    CHECK_EQ(early + late, 1 + 1200 / 60);
    CHECK_LE(late, 8);
}

TEST(a_burst_of_long_messages_leaves_in_full_batches) {
    Program program;
    Port& port = program.port(program.a);
    port.send_limit = SIZE_MAX;
    program.a.send(program.b, 4 * MiB); // which opens the window
    program.run_until_finished();
    program.come_back_promptly(4);

    const std::size_t before = port.batches_out;
    const std::uint64_t packets_before = program.a.stats().packets_sent;
    program.a.send(program.b, 20'000, 1 + 12);
    program.a.pump();
    CHECK(program.a.network->take_held());
    program.a.network->flush();
    // The first has 15 packets, and leaves at once.
    CHECK_EQ(program.a.stats().packets_sent - packets_before, 15 + 169);
    CHECK_EQ(port.batches_out - before, 1 + 4);
    program.run_until_finished();
}

TEST(records_for_the_flush_wait_for_it_and_no_longer) {
    Program program;
    CHECK_EQ(
        program.send(program.b, 3, Departure::at_flush) + program.send(program.c, 3, Departure::at_flush), 0);
    CHECK_EQ(program.wait_after(0us), 2);
}

} // namespace
} // namespace tern::test
