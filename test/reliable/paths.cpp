// MTUs and rails.
#include "reliable/simulation.hpp"
#include "unit.hpp"

namespace tern::test {
namespace {

Port jumbo(std::size_t hop_mtu = 9000) {
    return {.traits = {.mtu = 8972, .usual_mtu = 1472, .capacity = 512, .batch = 7}, .hop_mtu = hop_mtu};
}

std::size_t mtu_found(Host& from, const Host& to) {
    return from.network->channel(from.add(to)).max_payload() + 32 + 16;
}

void sweep_sizes(Simulation& simulation, Host& a, Host& b) {
    for (std::size_t size = 1; size < 200'000; size += size / 8 + 1) {
        a.send(b, size);
        b.send(a, size);
        simulation.run_until_finished(500ms);
    }
    CHECK_EQ(a.peer(b).bytes_received, b.peer(a).bytes_sent);
    CHECK_EQ(b.peer(a).bytes_received, a.peer(b).bytes_sent);
}

TEST(each_path_finds_its_mtu) {
    const Port tunnel{.traits = {.mtu = 1372, .usual_mtu = 1372, .capacity = 512, .batch = 44}};
    for (const auto& [first, second, found] :
         {std::tuple(jumbo(), jumbo(), 8972), std::tuple(jumbo(), Port{}, 1472),
          std::tuple(jumbo(), jumbo(1472), 1472), std::tuple(jumbo(), tunnel, 1352),
          std::tuple(Port{}, Port{.hop_mtu = 548}, 512), std::tuple(Port{}, Port{.hop_mtu = 256}, 256)}) {
        Simulation simulation;
        Host& a = simulation.add_host({}, 1, first);
        Host& b = simulation.add_host({}, 1, second);
        sweep_sizes(simulation, a, b);
        CHECK_EQ(mtu_found(a, b), found);
        CHECK_EQ(a.stats().mtu_reductions, found < 1472 ? 1 : 0);
    }
}

TEST(a_route_that_may_narrow_is_probed_upwards_without_loss) {
    Simulation simulation;
    const Port port{.hop_mtu = 1024, .may_narrow = true};
    Host& a = simulation.add_host({}, 1, port);
    Host& b = simulation.add_host({}, 1, port);
    sweep_sizes(simulation, a, b);
    CHECK_EQ(mtu_found(a, b), 1024);
    CHECK_EQ(a.stats().mtu_reductions, 0);
}

TEST(packets_in_flight_survive_a_fall_of_the_mtu_and_it_rises_again) {
    Simulation simulation;
    Host& a = simulation.add_host({"TERN_FAULTS=loss=2%"}, 1, jumbo());
    Host& b = simulation.add_host({}, 1, jumbo());
    a.send(b, 20'000, 200);
    a.send(b, 8 * MiB);
    simulation.run_for(3ms);
    CHECK_EQ(mtu_found(a, b), 8972);
    simulation.port(b).hop_mtu = 1472;
    simulation.run_until_finished(200ms);
    CHECK_EQ(mtu_found(a, b), 1472);

    simulation.port(b).hop_mtu = 9000;
    a.send(b, 1 * MiB, 32);
    simulation.run_until_finished();
    CHECK_EQ(mtu_found(a, b), 8972);
    CHECK_EQ(b.peer(a).messages_received, 233);
}

TEST(a_stream_is_striped_in_proportion_to_the_rails_speeds) {
    Simulation simulation;
    Host& a = simulation.add_host({}, 2);
    Host& b = simulation.add_host({}, 2);
    simulation.port(b, 1).bytes_per_ns /= 2;
    a.send(b, 64 * MiB);
    // The faster rail alone would take 56 ms.
    CHECK_LT(simulation.run_until_finished(), Duration(45ms));
    CHECK_GT(simulation.port(b, 1).bytes_in, 18 * MiB);
    CHECK_EQ(a.stats().packets_resent, 0);
}

TEST(lone_messages_keep_to_the_first_rail) {
    Simulation simulation;
    Host& a = simulation.add_host({}, 2);
    Host& b = simulation.add_host({}, 2);
    for (int i = 0; i < 100; ++i) {
        a.send(b, 1000);
        simulation.run_until_finished();
    }
    CHECK_LT(simulation.port(b, 1).bytes_in, 1000);
}

TEST(traffic_leaves_a_cut_rail_and_returns_to_it) {
    for (const std::size_t rail : {0, 1}) {
        Simulation simulation;
        Host& a = simulation.add_host({}, 2);
        Host& b = simulation.add_host({}, 2);
        a.send(b, 1 * MiB, 16);
        b.send(a, 1 * MiB, 16);
        simulation.run_for(2ms);
        Port& port = simulation.port(b, rail);
        port.cut = true;
        simulation.run_until_finished(200ms);
        CHECK_EQ(a.peer(b).messages_received + b.peer(a).messages_received, 32);
        CHECK_EQ(a.stats().rail_failovers, 1);

        // The dead rail costs later messages nothing, and idle peers no packets.
        a.send(b, 8);
        CHECK_LT(simulation.run_until_finished(), Duration(200us));
        const std::uint64_t sent = a.stats().packets_sent;
        simulation.run_for(5min);
        CHECK_EQ(a.stats().packets_sent, sent);

        port.cut = false;
        port.bytes_in = 0;
        a.send(b, 16 * MiB);
        simulation.run_until_finished();
        CHECK_GT(port.bytes_in, 6 * MiB);
    }
}

TEST(a_port_that_reports_itself_down_is_left_at_once) {
    Simulation simulation;
    Host& a = simulation.add_host({}, 2);
    Host& b = simulation.add_host({}, 2);
    a.send(b, 8);
    simulation.run_for(1ms);
    simulation.port(a).cut = simulation.port(a).reports_down = true;
    simulation.run_for(5ms);
    a.send(b, 1 * MiB);
    simulation.run_until_finished();
    CHECK_EQ(a.stats().resend_timeouts, 0);
}

TEST(a_peer_lives_while_any_rail_does) {
    Simulation simulation;
    Host& a = simulation.add_host({"TERN_PEER_TIMEOUT=1s"}, 3);
    Host& b = simulation.add_host({}, 2);
    simulation.watch(a, b);
    simulation.run_for(1s);
    for (const std::size_t rail : {0, 1, 0}) {
        simulation.port(b, rail).cut = true;
        simulation.port(b, 1 - rail).cut = false;
        simulation.run_for(5s);
        CHECK_EQ(a.peer(b).lost, "");
    }
    simulation.port(b, 1).cut = true;
    simulation.run_until([&] { return !a.peer(b).lost.empty(); }, 1200ms);
}

TEST(the_launcher_is_asked_for_a_silent_peers_rails_only_once) {
    Simulation simulation;
    Host& a = simulation.add_host({}, 2);
    Host& b = simulation.add_host();
    int questions = 0;
    a.network->find_rails_with([&](PeerId) {
        ++questions;
        return std::vector<std::byte>();
    });
    simulation.port(b).cut = true;
    a.send(b, 8);
    simulation.run_for(5s);
    CHECK_EQ(questions, 1);
}

TEST(peers_follow_a_port_whose_contact_changes) {
    Simulation simulation;
    Host& a = simulation.add_host();
    Host& b = simulation.add_host();
    a.send(b, 16 * MiB);
    simulation.run_for(1ms);
    simulation.port(b).identity = 1;
    simulation.run_until_finished(100ms);
    CHECK_EQ(b.peer(a).messages_received, 1);
}

TEST(too_many_rails_are_refused) {
    Simulation simulation;
    CHECK_THROWS(simulation.add_host({}, 5), "TERN_DEVICES names 5 rails");
}

} // namespace
} // namespace tern::test
