// The datagram link: its queues, its paths, and how it comes through failures.
#include "node.hpp"
#include "verbs/quick_clock.hpp"

#include <atomic>

using namespace tern;
using namespace tern::test;
using model::conditions;

namespace {

std::size_t drain(Link& link) {
    std::size_t count = 0;
    while (const std::size_t more = link.receive().size()) count += more;
    return count;
}

// A link from host 0 to host 1.
struct Pair {
    explicit Pair(const Options& options = {})
        : a(0, options), b(1, options), route(a.link().route(b.link().contact())) {}

    bool passes(std::size_t size = 100) { return test::passes(a.link(), route.id, b.link(), size); }
    void recovers() {
        eventually([&] { return passes(); });
    }
    std::size_t send(std::size_t count, std::size_t size = 8) {
        const std::vector<std::byte> bytes(size);
        return a.link().send(route.id, std::vector<Datagram>(count, {bytes, {}}));
    }

    Node a;
    Node b;
    Route route;
};

} // namespace

// It is carried for 2^20 cycles, of at most 2 ns each.
TEST(the_quick_clock_keeps_near_the_real_one_and_never_goes_back) {
    Time latest{};
    for (const Time end = Clock::now() + 20ms; latest < end;) {
        const Time before = Clock::now();
        const Time quick = verbs::quick_now();
        CHECK(quick >= latest && quick > before - 3ms && quick < Clock::now() + 3ms);
        latest = quick;
    }
}

TEST(every_length_passes_on_every_profile) {
    for (const Profile profile : profiles) {
        model::rebuild(profile);
        Pair pair;
        for (std::size_t size = 1; size <= pair.route.mtu; ++size) CHECK(pair.passes(size));
    }
}

TEST(short_sends_are_inline_chained_and_seldom_signalled) {
    model::rebuild(Profile::infiniband);
    Pair pair;
    CHECK_EQ(pair.send(128), 128);
    CHECK_EQ(conditions().inline_datagrams, 128);
    CHECK_EQ(conditions().doorbells, 4);
    CHECK_EQ(conditions().signalled_datagrams, 4);
}

TEST(a_full_send_queue_takes_more_after_a_poll) {
    for (const Profile profile : profiles) {
        model::rebuild(profile);
        Pair pair({"TERN_VERBS_SEND_QUEUE=4"});
        for (int round = 0; round < 300; ++round) {
            CHECK_EQ(pair.send(9, 500), 4);
            CHECK_EQ(pair.send(1), 0);
            drain(pair.a.link());
            CHECK_EQ(drain(pair.b.link()), 4);
        }
    }
}

TEST(the_stated_capacity_is_never_dropped) {
    model::rebuild(Profile::infiniband);
    Pair pair({"TERN_VERBS_RECEIVE_QUEUE=40"});
    const std::size_t capacity = pair.b.link().traits().capacity;
    for (std::size_t earlier = 1; earlier < 25; ++earlier) {
        pair.send(earlier);
        for (std::size_t seen = 0; seen < earlier;) seen += pair.b.link().receive().size();
        CHECK_EQ(pair.send(capacity), capacity);
        CHECK_EQ(drain(pair.b.link()), capacity);
        drain(pair.a.link());
    }
}

TEST(peers_agree_on_the_smaller_mtu) {
    model::rebuild(Profile::roce);
    model::port(0).mtu = IBV_MTU_4096;
    Pair pair;
    CHECK_EQ(pair.route.mtu, 1024);
    CHECK(!pair.passes(1025) && pair.passes(1024));
    CHECK_EQ(Node(2, {"TERN_MTU=600"}).link().traits().mtu, 512);
}

TEST(address_handles_are_lazy_and_shared_by_port) {
    model::rebuild(Profile::infiniband);
    Pair pair;
    Node neighbour(1);
    CHECK_EQ(conditions().address_handles_made, 0);
    CHECK(pair.passes() && passes(pair.a, neighbour));
    CHECK_EQ(conditions().address_handles_made, 1);
}

TEST(idle_address_handles_make_way_at_the_limit) {
    model::rebuild(Profile::infiniband);
    conditions().hosts[0].adapters[0].most_address_handles = 4;
    Node a(0);
    std::deque<Node> peers;
    for (unsigned host = 1; host < 8; ++host) peers.emplace_back(host);
    for (int round = 0; round < 3; ++round)
        for (Node& peer : peers) CHECK(passes(a, peer));
}

TEST(a_port_that_needs_the_route_header_gets_it) {
    model::rebuild(Profile::infiniband);
    model::port(1).needs_route_header = true;
    Pair pair;
    CHECK(pair.passes() && passes(pair.b, pair.a));
}

TEST(a_malformed_contact_is_refused) {
    model::rebuild(Profile::infiniband);
    CHECK_THROWS(Node(0).link().route({}), "malformed");
}

TEST(a_sleeper_is_woken_by_a_datagram_or_an_event) {
    model::rebuild(Profile::infiniband);
    Pair pair;
    for (int round = 0; round < 3; ++round) {
        pair.b.link().arm();
        CHECK(!would_wake(pair.b.link()));
        pair.send(1);
        CHECK(would_wake(pair.b.link()));
        CHECK_EQ(drain(pair.b.link()), 1);
    }
    pair.b.link().arm();
    model::set_active(1, 1, false);
    CHECK(would_wake(pair.b.link()));
}

TEST(moderation_follows_the_load) {
    model::rebuild(Profile::infiniband);
    Pair pair;
    const auto wake_for = [&](std::size_t datagrams) {
        pair.b.link().arm();
        pair.send(datagrams);
        drain(pair.a.link());
        drain(pair.b.link());
        return conditions().moderation.cq_count;
    };
    eventually([&] { return wake_for(8) >= 8; });
    eventually([&] { return wake_for(1) == 0; });
}

TEST(a_failed_send_spares_the_other_peers) {
    for (const Profile profile : profiles) {
        model::rebuild(profile);
        Pair pair;
        Node third(2);
        model::port(0).fails_next_datagram = true;
        pair.send(50);
        drain(pair.a.link());
        CHECK(passes(pair.a, third) && passes(third, pair.a));
        CHECK_EQ(pair.a.context.stats.queue_pair_recoveries, 1);
        CHECK_CONTAINS(pair.a.link().trouble(pair.route.id), "a send failed");
        pair.recovers();
    }
}

TEST(a_failed_queue_pair_comes_back_with_its_number) {
    for (const Profile profile : profiles) {
        model::rebuild(profile);
        Pair pair;
        const Contact before = pair.b.link().contact();
        pair.send(1, 8);
        model::fail_queue_pairs(1, IBV_QPT_UD);
        const Bytes held = pair.b.link().receive().front();
        // What the caller holds is not posted again.
        pair.send(1, 9);
        for (int round = 0; round < 20; ++round) {
            const std::vector<std::byte> ones(8, std::byte{1});
            pair.a.link().send(pair.route.id, std::vector<Datagram>(32, {ones, {}}));
            drain(pair.a.link());
        }
        CHECK_EQ(std::ranges::count(held, std::byte{0}), 8);
        CHECK_GE(drain(pair.b.link()), pair.b.link().traits().capacity);
        CHECK(pair.passes() && pair.b.link().contact() == before);
    }
}

TEST(a_port_goes_down_and_comes_back) {
    model::rebuild(Profile::infiniband);
    Pair pair;
    model::set_active(0, 2, false);
    CHECK(pair.a.link().tend(Clock::now()));
    model::set_active(0, 1, false);
    CHECK(!pair.a.link().tend(Clock::now()));
    CHECK_EQ(pair.send(500), 500);
    CHECK_EQ(pair.a.link().trouble(pair.route.id), "model_0:1 is down");
    model::set_active(0, 1, true);
    CHECK(pair.passes());
}

TEST(a_dead_device_stays_down) {
    model::rebuild(Profile::infiniband);
    Node a(0);
    model::raise(0, 1, IBV_EVENT_DEVICE_FATAL);
    model::set_active(0, 1, true);
    CHECK(!a.link().tend(Clock::now()));
}

TEST(a_new_lid_changes_the_contact) {
    model::rebuild(Profile::infiniband);
    Pair pair;
    CHECK(pair.passes());
    model::port(0).lid = 200;
    model::raise(0, 1, IBV_EVENT_LID_CHANGE);
    CHECK(pair.passes() && passes(pair.b, pair.a));
    CHECK_CONTAINS(pair.a.link().describe(pair.a.link().contact()), "LID 200");
}

TEST(a_silent_path_is_checked_for_a_new_lid) {
    model::rebuild(Profile::infiniband);
    Pair pair;
    CHECK(pair.passes());
    model::port(1).lid = 200;
    model::raise(1, 1, IBV_EVENT_LID_CHANGE);
    CHECK(!pair.passes());
    eventually([&] {
        pair.a.link().doubt(pair.route.id);
        return pair.passes();
    });
    CHECK_EQ(conditions().path_queries, 1);
}

TEST(a_path_stays_in_use_while_the_fabric_says_nothing_of_it) {
    model::rebuild(Profile::infiniband);
    conditions().administrator_asleep = true;
    Pair pair;
    for (int timeouts = 0; timeouts < 3; ++timeouts) {
        CHECK(pair.passes());
        pair.a.link().doubt(pair.route.id);
    }
}

TEST(a_gid_or_partition_key_may_move_in_its_table) {
    model::rebuild(Profile::roce);
    Pair pair;
    const Contact before = pair.a.link().contact();
    CHECK(pair.passes());
    const model::GidSlot address = std::exchange(model::port(0).gids[4], {});
    model::raise(0, 1, IBV_EVENT_GID_CHANGE);
    CHECK(!pair.a.link().tend(Clock::now()));
    model::port(0).gids[9] = address;
    model::raise(0, 1, IBV_EVENT_GID_CHANGE);
    CHECK(pair.passes());

    model::port(0).partition_keys = {0x8001, 0, 0xffff};
    model::raise(0, 1, IBV_EVENT_PKEY_CHANGE);
    CHECK(pair.passes() && pair.a.link().contact() == before);
}

TEST(an_mtu_that_shrinks_is_noticed) {
    model::rebuild(Profile::roce);
    conditions().tolerant = true;
    Pair pair;
    model::port(0).mtu = IBV_MTU_512;
    CHECK(!pair.passes(1024));
    pair.recovers();
    CHECK(!pair.passes(1024) && pair.passes(512));
    CHECK_EQ(conditions().violations, 1);
}

TEST(a_path_record_is_fetched_once_without_waiting_and_applied_whole) {
    model::rebuild(Profile::infiniband);
    conditions().administrator_asleep = true;
    conditions().switch_mtu = IBV_MTU_2048;
    Pair pair({"TERN_VERBS_PATHS=always"});
    Node neighbour(1);
    for (int attempt = 0; attempt < 3; ++attempt) CHECK_EQ(pair.send(1), 0);
    conditions().administrator_asleep = false;
    pair.recovers();
    CHECK(passes(pair.a, neighbour));
    CHECK_EQ(conditions().path_queries, 1);
    CHECK_EQ(pair.a.link().route(pair.b.link().contact()).mtu, 2048);

    const ibv_ah_attr& used = conditions().last_datagram_address;
    CHECK_EQ(used.dlid, model::port(1).lid + 1);
    CHECK_EQ(used.src_path_bits, 1);
    CHECK_EQ(used.sl, model::path_service_level);
    CHECK_EQ(used.static_rate, int{IBV_RATE_56_GBPS});
    CHECK_EQ(used.is_global, 0);
}

TEST(a_slow_path_cache_holds_up_neither_sends_nor_a_change_of_address) {
    model::rebuild(Profile::infiniband);
    model::port(1).gids[0].gid.raw[7] = 1;
    const std::atomic_ref asleep(conditions().cache_asleep);
    asleep = true;
    Pair pair;
    Node near(2);
    eventually([&] { return pair.send(1) == 0 && std::atomic_ref(conditions().path_queries) == 1; });
    CHECK(passes(pair.a, near));
    model::port(0).lid = 200;
    model::raise(0, 1, IBV_EVENT_LID_CHANGE);
    CHECK(passes(pair.a, near));
    asleep = false;
    pair.recovers();
    CHECK_EQ(pair.a.context.stats.paths_resolved, 1);
}

TEST(a_route_may_narrow_only_until_its_record_comes) {
    model::rebuild(Profile::infiniband);
    CHECK(!Pair().route.may_narrow);
    Pair pair({"TERN_VERBS_PATHS=always"});
    CHECK(pair.route.may_narrow);
    pair.recovers();
    CHECK(!pair.a.link().route(pair.b.link().contact()).may_narrow);
}

TEST(only_another_subnet_needs_a_path_record) {
    model::rebuild(Profile::infiniband);
    model::port(1).gids[0].gid.raw[7] = 1;
    Pair pair;
    Node near(2);
    CHECK(passes(pair.a, near));
    CHECK_EQ(conditions().path_queries, 0);
    pair.recovers();
    const ibv_ah_attr& used = conditions().last_datagram_address;
    CHECK_EQ(used.dlid, model::router_lid);
    CHECK_EQ(used.grh.flow_label, 0x12345);
    CHECK_EQ(used.grh.traffic_class, 40);
}

TEST(a_failed_path_query_is_explained_and_asked_again) {
    model::rebuild(Profile::roce);
    Pair pair({"TERN_VERBS_PATHS=always"});
    model::port(1).active = false;
    eventually([&] { return pair.send(1) == 1; });
    CHECK_CONTAINS(pair.a.link().trouble(pair.route.id), "no path record");
    model::port(1).active = true;
    pair.recovers();
}
