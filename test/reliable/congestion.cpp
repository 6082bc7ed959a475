// How fast a sender goes. The times are the simulation's, and so the same on every machine.
#include "reliable/simulation.hpp"
#include "unit.hpp"

#include <algorithm>

namespace tern::test {
namespace {

Duration time_on_the_wire(std::size_t bytes, const Port& port) {
    return Duration(static_cast<Duration::rep>(static_cast<double>(bytes) / port.bytes_per_ns));
}

struct Incast {
    Duration time;
    std::uint64_t sent = 0;
    std::uint64_t resent = 0;
};

Incast run_incast(std::size_t sender_count, std::size_t bytes, const Port& port) {
    Simulation simulation;
    Host& receiver = simulation.add_host({}, 1, port);
    std::vector<Host*> senders;
    for (std::size_t i = 0; i < sender_count; ++i) {
        senders.push_back(&simulation.add_host({}, 1, {.latency = port.latency}));
        senders.back()->send(receiver, bytes);
    }
    Incast result{simulation.run_until_finished()};
    for (Host* sender : senders) {
        CHECK_EQ(receiver.peer(*sender).bytes_received, bytes);
        result.sent += sender->stats().packets_sent;
        result.resent += sender->stats().packets_resent;
    }
    return result;
}

TEST(one_sender_fills_a_short_queue_without_flooding_it) {
    for (const Duration latency : {5us, 1000us}) {
        const Port port{.latency = latency, .bytes_per_ns = 0.125, .queue = 32 * KiB};
        const Incast run = run_incast(1, 32 * MiB, port);
        CHECK_LT(run.time, time_on_the_wire(32 * MiB, port) * 5 / 4);
        CHECK_LT(run.resent, run.sent / 20);
    }
}

TEST(eight_senders_share_a_short_queue_with_few_resends) {
    const Port port{.bytes_per_ns = 0.125, .queue = 64 * KiB};
    const Incast run = run_incast(8, 4 * MiB, port);
    CHECK_LT(run.time, time_on_the_wire(32 * MiB, port) * 5 / 4);
    CHECK_LT(run.resent, run.sent / 5);
}

TEST(senders_that_outnumber_the_queue_slow_down) {
    const Port port{.bytes_per_ns = 0.125, .queue = 32 * KiB};
    const Incast run = run_incast(64, 256 * KiB, port);
    CHECK_LT(run.time, time_on_the_wire(16 * MiB, port) * 5 / 4);
    CHECK_LT(run.resent, run.sent / 3);
}

TEST(senders_keep_within_a_slow_receivers_buffer) {
    Simulation simulation;
    Port small;
    small.traits.capacity = 128;
    Host& receiver = simulation.add_host({}, 1, small);
    for (int i = 0; i < 8; ++i) simulation.add_host().send(receiver, 16 * MiB);
    simulation.run_for(5ms);
    simulation.set_running(receiver, false);
    simulation.run_for(200us);
    CHECK_GT(simulation.port(receiver).arrived.size(), 64);
    // Only a sender's one resend and its probes go beyond its share.
    CHECK_LE(simulation.port(receiver).overflows, 2 * 8);
}

TEST(a_long_link_is_filled) {
    const Port port{.latency = 500us};
    CHECK_LT(run_incast(1, 64 * MiB, port).time, time_on_the_wire(64 * MiB, port) * 5 / 4);
}

TEST(a_long_link_is_filled_though_its_receiver_queues_little) {
    Port port{.latency = 1ms};
    port.traits.capacity = 256;
    CHECK_LT(run_incast(1, 64 * MiB, port).time, time_on_the_wire(64 * MiB, port) * 3 / 2);
}

TEST(random_loss_is_not_taken_for_congestion) {
    for (const auto& [percent, slowdown] : {std::pair(1, 1.15), std::pair(20, 15.0)}) {
        Simulation simulation;
        Host& a = simulation.add_host({fmt::format("TERN_FAULTS=loss={}%,seed=1", percent)});
        Host& b = simulation.add_host({fmt::format("TERN_FAULTS=loss={}%,seed=2", percent)});
        a.send(b, 16 * MiB);
        CHECK_LT(simulation.run_until_finished(), time_on_the_wire(16 * MiB, {}) * slowdown);
        CHECK_LT(b.stats().packets_duplicate, a.stats().packets_sent / 20);
    }
}

// A root hears from each of seven others, and then answers each.
TEST(timeouts_do_not_feed_on_one_another) {
    Simulation simulation;
    const auto add_host = [&](int seed) {
        return &simulation.add_host({fmt::format("TERN_FAULTS=loss=20%,seed={}", seed)});
    };
    Host& root = *add_host(0);
    std::vector<Host*> others;
    for (int seed = 1; seed < 8; ++seed) others.push_back(add_host(seed));
    for (Host* other : others) other->send(root, 8);

    constexpr std::size_t rounds = 500;
    std::vector<std::size_t> replied(others.size());
    std::size_t round = 0;
    const Duration time = simulation.run_until([&] {
        if (std::ranges::all_of(
                others, [&](const Host* other) { return root.peer(*other).messages_received > round; })) {
            for (const Host* other : others) root.send(*other, 8);
            root.pump();
            ++round;
        }
        for (std::size_t i = 0; i < others.size(); ++i) {
            const std::size_t answers = others[i]->peer(root).messages_received;
            others[i]->send(root, 8, answers - std::exchange(replied[i], answers));
            others[i]->pump();
        }
        return round == rounds;
    });
    CHECK_LT(time / rounds, Duration(750us));
}

TEST(a_receiver_that_computes_costs_the_sender_none_of_its_window) {
    Simulation simulation;
    Host& a = simulation.add_host({}, 1, {.latency = 200us});
    Host& b = simulation.add_host({}, 1, {.latency = 200us});
    const auto send_one = [&] {
        a.send(b, 1 * MiB);
        return simulation.run_until_finished();
    };
    for (int i = 0; i < 3; ++i) send_one();
    const Duration before = send_one();

    simulation.set_running(b, false);
    a.send(b, 1 * MiB);
    simulation.run_for(2s);
    simulation.set_running(b, true);
    simulation.run_until_finished();
    CHECK_LT(a.stats().packets_resent, 20);
    CHECK_LT(send_one(), before * 11 / 10);
}

TEST(pacing_keeps_to_its_rate) {
    Simulation simulation;
    Host& a = simulation.add_host({"TERN_PACE=100MB/s"});
    Host& b = simulation.add_host({}, 1, {.queue = 48 * KiB});
    Host& c = simulation.add_host();
    a.send(b, 5'000'000);
    a.send(c, 5'000'000);
    const Duration time = simulation.run_until_finished();
    CHECK_GT(time, Duration(100ms));
    CHECK_LT(time, Duration(106ms));
    CHECK_EQ(a.stats().packets_resent, 0);
}

} // namespace
} // namespace tern::test
