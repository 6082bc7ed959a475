// Every record arrives once and in order, whatever the network does.
#include "reliable/simulation.hpp"
#include "reliable/wire.hpp"
#include "unit.hpp"

#include <random>

namespace tern::test {
namespace {

// Sends messages of mixed sizes both ways.
void exchange(Simulation& simulation, Host& a, Host& b, std::size_t count, unsigned seed) {
    std::minstd_rand random(seed);
    for (std::size_t i = 0; i < count; ++i) {
        for (const auto& [from, to] : {std::pair(&a, &b), std::pair(&b, &a)}) {
            const std::size_t bits = random() % 16 == 0 ? 18 : 12;
            from->send(*to, random() % (std::size_t{1} << random() % bits));
        }
    }
    const std::size_t before = a.peer(b).messages_received;
    simulation.run_until_finished(10min);
    CHECK_EQ(a.peer(b).lost + b.peer(a).lost, "");
    CHECK_EQ(a.peer(b).messages_received - before, count);
    CHECK_EQ(b.peer(a).messages_received - before, count);
}

// One of each: the faults, the settings and the network are all drawn from the seed.
void run_random_case(unsigned seed) {
    std::mt19937 random(seed);
    const auto pick = [&]<typename T>(std::initializer_list<T> values) {
        return values.begin()[random() % values.size()];
    };
    Simulation simulation;
    const auto add_host = [&]() -> Host& {
        Port port;
        port.traits.mtu = pick({256, 1024, 1472, 1472, 4096, 8972});
        port.traits.usual_mtu = std::min<std::size_t>(port.traits.mtu, 1472);
        port.traits.capacity = pick({2, 64, 2048, 2048});
        port.hop_mtu = pick({9000, 9000, 9000, 1300});
        port.latency = pick({5us, 5us, 300us, 3000us});
        port.queue = pick({16 * KiB, 4 * MiB});
        port.send_limit = pick({1, 7, 64, 64});
        const Options options{fmt::format("TERN_FAULTS=loss={}%,duplicate={}%,reorder={}%,seed={}",
                                          pick({0, 1, 20, 35}), pick({0, 20}), pick({0, 5, 50}), random()),
                              fmt::format("TERN_SEND_WINDOW={}", pick({1, 5, 8192, 8192})),
                              fmt::format("TERN_PACKET_POOL={}", pick({"0", "16K", "32M", "32M"})),
                              fmt::format("TERN_ACK_DELAY={}", pick({"0", "100us", "100us", "2ms"})),
                              fmt::format("TERN_PACE={}", pick({"off", "off", "off", "1Gbit"}))};
        Host& host = simulation.add_host(options, pick({1, 1, 2, 3}), port);
        host.departure = pick({Departure::now, Departure::may_hold, Departure::at_flush});
        return host;
    };
    Host& a = add_host();
    Host& b = add_host();
    exchange(simulation, a, b, 150, seed);
    simulation.run_for(1s);
    exchange(simulation, a, b, 10, seed + 1);
    CHECK_EQ(a.stats().packets_malformed + b.stats().packets_malformed, 0);
}

TEST(random_networks_deliver_everything) {
    for (unsigned seed = 1; seed <= (unit::full() ? 3000U : 150U); ++seed) {
        try {
            run_random_case(seed);
        } catch (...) {
            fmt::print(stderr, "with seed {}:\n", seed);
            throw;
        }
    }
}

TEST(a_clean_network_needs_no_resend) {
    Simulation simulation;
    Host& a = simulation.add_host();
    Host& b = simulation.add_host();
    exchange(simulation, a, b, 3000, 1);
    CHECK_EQ(a.stats().packets_resent + b.stats().packets_resent, 0);
    CHECK_EQ(a.stats().packets_duplicate + a.stats().packets_out_of_order, 0);
}

TEST(counters_wrap_under_loss_duplication_and_reordering) {
    Simulation simulation;
    Host& a = simulation.add_host({"TERN_FAULTS=loss=20%,duplicate=5%,reorder=5%,seed=1"});
    Host& b = simulation.add_host({"TERN_FAULTS=loss=20%,duplicate=5%,reorder=5%,seed=2"});
    bool below_wrap = false;
    bool above_wrap = false;
    simulation.filter = [&](const Port& /*from*/, const Frame& frame) {
        Bytes bytes(frame);
        const auto header = *take<reliable::Header>(bytes);
        if (header.kind == reliable::Kind::data)
            (header.sequence > 1U << 31 ? below_wrap : above_wrap) = true;
        return true;
    };
    // More packets than a turn can count.
    constexpr std::size_t rounds = 700;
    for (std::size_t i = 0; i < rounds; ++i) {
        a.send(b, 1);
        a.send(b, 140'000);
    }
    simulation.run_until_finished();
    CHECK_EQ(b.peer(a).messages_received, 2 * rounds);
    CHECK_GT(a.stats().packets_sent, 65536);
    CHECK(below_wrap && above_wrap);
}

TEST(a_hundred_thousand_small_messages_queue_behind_a_stopped_receiver) {
    Simulation simulation;
    Host& a = simulation.add_host();
    Host& b = simulation.add_host();
    simulation.set_running(b, false);
    a.send(b, 8, 100'000);
    simulation.run_for(10ms);
    simulation.set_running(b, true);
    simulation.run_until_finished();
    CHECK_EQ(b.peer(a).messages_received, 100'000);
    // Behind a full window even blocking sends are packed.
    CHECK_LT(a.stats().packets_sent, 2000);
}

TEST(the_first_packet_carries_data_to_a_receiver_that_never_heard_of_the_sender) {
    Simulation simulation;
    Host& a = simulation.add_host();
    Host& b = simulation.add_host();
    std::vector<std::size_t> sizes;
    simulation.filter = [&](const Port& from, const Frame& frame) {
        if (&from == &simulation.port(a)) sizes.push_back(frame.size());
        return true;
    };
    for (int i = 0; i < 2; ++i) {
        a.send(b, 8);
        simulation.run_until_finished();
    }
    CHECK_EQ(b.peer(a).messages_received, 2);
    CHECK(sizes == std::vector<std::size_t>{32 + 64 + 24, 32 + 24});
}

TEST(replies_carry_the_acknowledgements) {
    Simulation simulation;
    Host& a = simulation.add_host();
    Host& b = simulation.add_host();
    for (std::size_t round = 1; round <= 200; ++round) {
        for (const auto& hosts : {std::pair(&a, &b), std::pair(&b, &a)}) {
            hosts.first->send(*hosts.second, 8);
            simulation.run_until([&] { return hosts.second->peer(*hosts.first).messages_received == round; });
        }
    }
    CHECK_EQ(a.stats().packets_sent, 200);
    CHECK_EQ(b.stats().packets_sent, 200);
}

TEST(only_the_lost_packets_are_resent_and_without_a_timeout) {
    Simulation simulation;
    Host& a = simulation.add_host({"TERN_FAULTS=drop=3,drop=10..12,drop=200"});
    Host& b = simulation.add_host();
    a.send(b, 1 * MiB);
    simulation.run_until_finished();
    CHECK_EQ(a.stats().packets_resent, 5);
    CHECK_EQ(a.stats().resend_timeouts, 0);
    CHECK_EQ(b.stats().packets_duplicate, 0);
}

TEST(a_lost_last_packet_is_resent_after_the_measured_round_trip) {
    for (const Duration latency : {5us, 1000us, 20000us}) {
        Simulation simulation;
        Host& a = simulation.add_host({}, 1, {.latency = latency});
        Host& b = simulation.add_host({}, 1, {.latency = latency});
        const auto send_one = [&] {
            a.send(b, 8);
            return simulation.run_until_finished();
        };
        for (int i = 0; i < 30; ++i) send_one();
        const std::uint64_t resent = a.stats().packets_resent;
        send_one();
        CHECK_EQ(a.stats().packets_resent, resent);

        bool dropped = false;
        simulation.filter = [&](const Port& /*from*/, const Frame& /*frame*/) {
            return std::exchange(dropped, true);
        };
        CHECK_LT(send_one(), 5 * latency + 500us);
        CHECK_EQ(a.stats().packets_resent, resent + 1);
    }
}

TEST(a_reply_from_among_held_packets_settles_them_all) {
    Simulation simulation;
    Host& a = simulation.add_host({"TERN_FAULTS=drop=1"});
    Host& b = simulation.add_host();
    // The `done` for the first message leaves while the others are still held.
    a.send(b, Host::least_borrowed);
    a.send(b, 8, 3);
    bool replied = false;
    simulation.filter = [&](const Port& from, const Frame& frame) {
        if (&from != &simulation.port(b)) return true;
        return !std::exchange(replied, replied || frame[1] == std::byte{0});
    };
    simulation.run_until([&] { return a.finished(); }, 10ms);
    CHECK_EQ(b.peer(a).messages_received, 4);
}

TEST(bytes_that_were_given_back_are_not_read_again) {
    Simulation simulation;
    Host& a = simulation.add_host({"TERN_FAULTS=loss=20%"});
    Host& b = simulation.add_host();
    a.send(b, 1 * MiB);
    simulation.run_for(100us);
    CHECK_LT(b.peer(a).bytes_received, 1 * MiB / 2);
    a.network->channel(a.add(b)).give_back(Handle{7});
    std::ranges::fill(a.peer(b).lent.front(), std::byte{0});
    simulation.run_until_finished();
    CHECK_EQ(b.peer(a).bytes_received, 1 * MiB);
}

TEST(a_loss_far_behind_in_a_wide_window_costs_one_resend) {
    Simulation simulation;
    const Port port{.latency = 5ms, .queue = 16 * MiB, .send_limit = SIZE_MAX};
    Host& a = simulation.add_host({"TERN_FAULTS=drop=20000,drop=23000"}, 1, port);
    Host& b = simulation.add_host({}, 1, port);
    std::size_t later_parts = 0;
    simulation.filter = [&](const Port& /*from*/, const Frame& frame) {
        const auto header = load<reliable::Header>(frame.data());
        later_parts += header.kind == reliable::Kind::ack && header.sequence != 0 ? 1 : 0;
        return true;
    };
    a.send(b, 48 * MiB);
    simulation.run_until_finished();
    CHECK_GT(later_parts, 0);
    // The first packet is also resent, since the round trip is longer than was assumed.
    CHECK_EQ(a.stats().packets_resent, 1 + 2);
}

TEST(steady_reordering_stops_causing_resends) {
    Simulation simulation;
    Host& a = simulation.add_host({"TERN_FAULTS=reorder=10%"});
    Host& b = simulation.add_host();
    a.send(b, 1 * MiB, 16);
    simulation.run_until_finished();
    CHECK_GT(b.stats().packets_out_of_order, 5000);
    CHECK_LT(a.stats().packets_resent, a.stats().packets_sent / 100);
}

} // namespace
} // namespace tern::test
