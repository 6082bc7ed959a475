// Which peers are given up, and how endpoints part.
#include "reliable/simulation.hpp"
#include "unit.hpp"

namespace tern::test {
namespace {

// Two hosts that have talked.
struct Pair : Simulation {
    explicit Pair(const Options& options = {"TERN_PEER_TIMEOUT=10s"})
        : a(add_host(options)), b(add_host(options)) {
        a.send(b, 8);
        run_until_finished();
    }

    Duration run_until_b_is_lost() {
        return run_until([&] { return !a.peer(b).lost.empty(); });
    }

    Host& a;
    Host& b;
};

TEST(new_sends_do_not_keep_a_dead_peer_alive) {
    Pair pair;
    pair.set_running(pair.b, false);
    const Time start = Simulation::now();
    while (pair.a.peer(pair.b).lost.empty()) {
        pair.a.send(pair.b, 8);
        pair.run_for(Simulation::now() - start < 10ms ? 100us : 50ms);
        CHECK_LT(Simulation::now() - start, Duration(11s));
    }
    CHECK_GE(Simulation::now() - start, Duration(9900ms));
    CHECK_CONTAINS(pair.a.peer(pair.b).lost, "has not answered for 10s (from port 0 to port 1)");
    CHECK(pair.a.network->settled());
}

TEST(a_peer_that_dies_in_mid_stream_is_given_up) {
    Pair pair;
    pair.a.send(pair.b, 16 * MiB);
    pair.run_for(1ms);
    pair.set_running(pair.b, false);
    CHECK_LT(pair.run_until_b_is_lost(), Duration(10600ms));
    const std::uint64_t sent = pair.a.stats().packets_sent;
    pair.run_for(1min);
    CHECK_EQ(pair.a.stats().packets_sent, sent);
    CHECK(pair.a.network->arm() == never);
}

TEST(a_receiver_notices_that_its_sender_died) {
    Pair pair;
    pair.watch(pair.a, pair.b);
    pair.run_for(5min);
    CHECK_EQ(pair.a.peer(pair.b).lost, "");
    CHECK_LT(pair.a.stats().packets_sent, 300);
    pair.set_running(pair.b, false);
    CHECK_LT(pair.run_until_b_is_lost(), Duration(10700ms));
}

TEST(a_peer_that_never_answers_is_reported_with_both_addresses) {
    Simulation simulation;
    Host& a = simulation.add_host({"TERN_PEER_TIMEOUT=100ms"});
    Host& b = simulation.add_host({}, 1, {.cut = true});
    a.send(b, 8);
    CHECK_LT(simulation.run_until_finished(), Duration(110ms));
    CHECK_CONTAINS(a.peer(b).lost, "never answered in 100ms (from port 0 to port 1)");
    CHECK_CONTAINS(a.peer(b).lost, "TERN_DEVICES");
}

TEST(a_peer_without_a_route_is_reported_from_the_next_poll) {
    Simulation simulation;
    Host& a = simulation.add_host();
    Host& b = simulation.add_host();
    b.address.verbs.gid[0] = 99;
    a.send(b, 8);
    a.pump();
    CHECK_EQ(a.peer(b).lost, "");
    CHECK(a.network->arm() <= Simulation::now());
    CHECK(a.network->poll());
    CHECK_EQ(a.peer(b).lost, "cannot be reached: no such port");
}

TEST(a_link_that_takes_nothing_ends_in_an_error) {
    Pair pair({"TERN_PEER_TIMEOUT=1s"});
    pair.port(pair.a).send_limit = 0;
    pair.a.send(pair.b, 8);
    CHECK_LT(pair.run_until_b_is_lost(), Duration(1100ms));
}

TEST(a_path_that_carries_only_probes_ends_in_an_error) {
    Pair pair({"TERN_PEER_TIMEOUT=200ms"});
    pair.port(pair.b).hop_mtu = 150;
    pair.a.send(pair.b, 4000);
    CHECK_LT(pair.run_until_b_is_lost(), Duration(400ms));
    CHECK_CONTAINS(pair.a.peer(pair.b).lost, "is alive, but has acknowledged nothing");
}

TEST(a_link_that_is_down_for_seconds_is_survived_with_few_resends) {
    Pair pair;
    pair.a.send(pair.b, 8 * MiB);
    pair.b.send(pair.a, 8 * MiB);
    pair.run_for(1ms);
    pair.port(pair.a).cut = true;
    pair.run_for(10ms);
    const std::uint64_t sent = pair.a.stats().packets_sent;
    pair.run_for(8s);
    CHECK_LT(pair.a.stats().packets_sent - sent, 50);
    pair.port(pair.a).cut = false;
    CHECK_LT(pair.run_until_finished(), Duration(600ms));
    CHECK_EQ(pair.a.peer(pair.b).bytes_received, 8 * MiB);
    CHECK_EQ(pair.b.peer(pair.a).bytes_received, 8 * MiB + 8);
}

TEST(time_in_which_we_were_stopped_is_not_the_peers_silence) {
    Pair pair;
    pair.watch(pair.b, pair.a);
    pair.port(pair.a).cut = true;
    pair.a.send(pair.b, 8);
    for (int stop = 0; stop < 3; ++stop) {
        pair.run_for(1s);
        Simulation::skip(1h);
    }
    pair.port(pair.a).cut = false;
    pair.run_until_finished();
    CHECK_EQ(pair.a.peer(pair.b).lost + pair.b.peer(pair.a).lost, "");
    CHECK_EQ(pair.b.peer(pair.a).messages_received, 2);
}

TEST(a_peer_that_returns_too_late_is_told_so) {
    Pair pair;
    pair.watch(pair.a, pair.b);
    pair.set_running(pair.b, false);
    pair.run_until_b_is_lost();
    pair.set_running(pair.b, true);
    pair.b.send(pair.a, 8);
    CHECK_LT(pair.run_until_finished(), Duration(1ms));
    CHECK_CONTAINS(pair.b.peer(pair.a).lost, "gave this endpoint up");
    CHECK_EQ(pair.a.peer(pair.b).messages_received, 0);
    CHECK_GT(pair.a.stats().packets_stale, 0);
}

// Each host sends, closes as soon as it has all that it expects, and makes no call once it has closed.
void part(const std::string& faults_of_a, const std::string& faults_of_b) {
    Simulation simulation;
    Host& a = simulation.add_host({"TERN_FAULTS=" + faults_of_a});
    Host& b = simulation.add_host({"TERN_FAULTS=" + faults_of_b});
    a.send(b, 3000);
    b.send(a, 8);
    const auto has_left = [&](Host& host, const Host& other) {
        if (host.peer(other).messages_received == 0 || !host.finished()) return false;
        host.network->start_closing();
        simulation.set_running(host, !host.network->closed());
        return host.network->closed();
    };
    simulation.run_until(
        [&] {
            const bool first = has_left(a, b);
            return has_left(b, a) && first;
        },
        500ms);
}

TEST(hosts_part_promptly_whichever_packets_are_lost) {
    for (int first = 1; first <= 8; ++first)
        for (int second = 1; second <= 8; ++second)
            for (int more = 0; more <= 2; ++more)
                part(fmt::format("drop={}..{}", first, first + more),
                     fmt::format("drop={}..{}", second, second + more));
}

TEST(two_thousand_short_lossy_meetings_end_promptly) {
    for (int seed = 0; seed < 2000; ++seed)
        part(fmt::format("loss=10%,seed={}", 2 * seed), fmt::format("loss=10%,seed={}", 2 * seed + 1));
}

TEST(closing_delivers_what_was_sent_and_then_tells_the_peer) {
    Pair pair({"TERN_FAULTS=loss=20%"});
    pair.a.send(pair.b, 1000, 500);
    pair.a.pump();
    pair.a.network->start_closing();
    CHECK(!pair.a.network->closed());
    pair.run_until([&] { return pair.a.network->closed(); });
    CHECK_EQ(pair.b.peer(pair.a).messages_received, 501);
    CHECK_EQ(pair.b.peer(pair.a).lost, "closed its endpoint");
}

TEST(closing_does_not_wait_long_for_a_peer_that_has_gone) {
    for (const auto& [unsent, limit] : {std::pair(0, 110ms), std::pair(1, 1100ms)}) {
        Pair pair;
        pair.set_running(pair.b, false);
        pair.a.send(pair.b, 8, unsent);
        pair.a.pump();
        pair.a.network->start_closing();
        pair.run_until([&] { return pair.a.network->closed(); }, limit);
        CHECK_EQ(pair.a.peer(pair.b).lost.empty(), unsent == 0);
    }
}

} // namespace
} // namespace tern::test
