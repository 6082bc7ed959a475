// Shortcuts, between links whose notes the test carries and whose clock it sets.
#include "node.hpp"
#include "verbs/shortcut.hpp"

#include <numeric>
#include <random>

using namespace tern;
using namespace tern::test;
using model::conditions;
using verbs::Shortcut;

namespace {

using Message = std::vector<std::byte>;

Message copy_of(Bytes bytes) { return {bytes.begin(), bytes.end()}; }

// One node's side of a route.
struct End {
    End(Node& own, Node& other) : node(own), link(own.link()), route(link.route(other.link().contact()).id) {}

    Message note() { return copy_of(link.note(route)); }
    Message hear(const Message& note) { return note.empty() ? note : copy_of(link.hear(route, note)); }

    // Says whether it took the shortcut.
    bool send(Bytes bytes, Haste haste = Haste::leads) {
        const std::uint64_t before = node.context.stats.shortcut_packets_sent;
        const Datagram datagram{bytes.first(bytes.size() / 2), bytes.subspan(bytes.size() / 2), haste};
        CHECK_EQ(link.send(route, {&datagram, 1}), 1);
        return node.context.stats.shortcut_packets_sent != before;
    }

    std::vector<Message> drain() {
        std::vector<Message> all;
        for (std::span<const Bytes> batch; !(batch = link.receive()).empty();)
            std::ranges::transform(batch, std::back_inserter(all), copy_of);
        return all;
    }

    Node& node;
    Link& link;
    RouteId route;
};

// It must arrive, and alone. Says whether it took the shortcut.
bool deliver(End& from, End& to, std::size_t size = 56, Haste haste = Haste::leads) {
    const Message message = patterned(size, size);
    const bool quick = from.send(message, haste);
    CHECK(to.drain() == std::vector<Message>(1, message));
    return quick;
}

// Says whether both then use it.
bool meet(End& one, End& other) {
    CHECK(one.hear(other.hear(one.note())).empty());
    deliver(other, one);
    return deliver(one, other) && deliver(other, one);
}

struct Two {
    explicit Two(const Options& options = {}, Profile profile = Profile::infiniband)
        : first((model::rebuild(profile), 0), options), second(1, options) {}

    const LockedLimit limit{8 * MiB};
    Node first;
    Node second;
    End a{first, second};
    End b{second, first};
};

struct Met : Two {
    explicit Met(Profile profile = Profile::infiniband) : Two({}, profile) { CHECK(meet(a, b)); }
};

} // namespace

TEST(a_frame_is_read_only_once_every_byte_has_landed) {
    std::mt19937 random(1);
    for (int round = 0; round < 2000; ++round) {
        Message message(1 + random() % 300);
        for (std::byte& byte : message)
            byte = static_cast<std::byte>(std::array<unsigned long, 4>{0, 1, 0xff, random()}[random() % 4]);
        alignas(8) std::array<std::byte, 320> sent{};
        alignas(8) std::array<std::byte, 320> ring{};
        std::ranges::fill(std::span(sent).first(verbs::frame::length(message.size())), std::byte{0xee});
        verbs::frame::write(sent.data(), {message, {}});

        std::vector<std::size_t> order(verbs::frame::length(message.size()));
        std::iota(order.begin(), order.end(), 0);
        std::ranges::shuffle(order, random);
        for (const std::size_t index : order) {
            CHECK_EQ(verbs::frame::read(ring.data()).empty(), ring != sent);
            ring.at(index) = sent.at(index);
        }
        CHECK(std::ranges::equal(verbs::frame::read(ring.data()), message));
    }
}

TEST(every_length_takes_the_shortcut_lap_after_lap) {
    for (const Profile profile : {Profile::infiniband, Profile::roce}) {
        Met two(profile);
        for (std::size_t size = 1; size <= two.a.link.traits().mtu; ++size)
            CHECK(deliver(two.a, two.b, size));
    }
}

TEST(a_shortcut_needs_no_inline_data) {
    Two two({"TERN_VERBS_INLINE=0"});
    CHECK(meet(two.a, two.b));
    for (int sends = 0; sends < 2000; ++sends) CHECK(deliver(two.a, two.b));
}

// The model aborts if the send queue overflows, or a frame is overwritten before its write has completed.
TEST(writes_that_do_not_complete_keep_their_slots_and_frames) {
    for (const std::size_t size : {8, 4096}) {
        Met two;
        conditions().hosts[0].adapters[0].hung = true;
        for (std::size_t written = 1; deliver(two.a, two.b, size); ++written)
            CHECK_LE(written * verbs::frame::room(size), Shortcut::ring_size);
        // Each nap changes the status twice.
        for (int naps = 0; naps < 10; ++naps) {
            two.a.link.arm();
            for (int sends = 0; sends < 8; ++sends) CHECK(!deliver(two.a, two.b, size));
        }
        conditions().hosts[0].adapters[0].hung = false;
        two.a.link.tend(Clock::now());
        CHECK(deliver(two.a, two.b, size));
    }
}

TEST(a_full_shortcut_overflows_into_datagrams_in_order) {
    for (const std::size_t size : {8, 1000, 4096}) {
        Met two;
        for (int round = 0; round < 3; ++round) {
            std::vector<Message> sent{patterned(size, 0)};
            CHECK(two.a.send(sent.back()));
            while (two.a.send(sent.emplace_back(patterned(size, sent.size())), Haste::follows)) {
            }
            CHECK_GE(sent.size() * verbs::frame::room(size), Shortcut::ring_size / 2);
            CHECK(two.b.drain() == sent);
            CHECK(!deliver(two.a, two.b, size, Haste::follows));
        }
    }
}

TEST(resends_and_streams_keep_to_datagrams) {
    Met two;
    CHECK(!deliver(two.a, two.b, 56, Haste::none));
    CHECK(deliver(two.a, two.b, 56, Haste::follows));
    const Message message(100);
    CHECK_EQ(two.a.link.send(two.a.route, std::vector<Datagram>(2, {message, {}, Haste::leads})), 2);
    CHECK_EQ(two.b.drain().size(), 2);
    CHECK(!deliver(two.a, two.b, 56, Haste::follows));
    CHECK(deliver(two.a, two.b));
}

TEST(a_sleeper_is_sent_datagrams_until_it_is_busy_again) {
    Met two;
    two.b.link.arm();
    CHECK(!two.a.send(Message(8)));
    CHECK(would_wake(two.b.link));
    two.b.drain();
    deliver(two.b, two.a);
    CHECK(!deliver(two.a, two.b));
    for (int sends = 0; sends < 8; ++sends) deliver(two.b, two.a);
    CHECK(deliver(two.a, two.b));
}

TEST(notes_may_be_lost_repeated_late_or_crossed) {
    for (unsigned seed = 0; seed < 40; ++seed) {
        Two two;
        std::mt19937 random(seed);
        const std::array ends{&two.a, &two.b};
        std::array<std::vector<Message>, 2> said{{{{}}, {{}}}};
        Time now = Clock::now();
        const auto wait = [&] {
            for (int look = 0; look < 3; ++look) {
                now += 2min;
                for (End* end : ends) end->link.tend(now);
            }
        };
        for (int step = 0; step < 30; ++step) {
            const std::size_t own = random() % 2;
            const std::vector<Message>& heard = said.at(1 - own);
            said.at(own).push_back(random() % 3 == 0 ? ends.at(own)->note()
                                                     : ends.at(own)->hear(heard[random() % heard.size()]));
            if (random() % 8 == 0) ends.at(own)->link.tend(now += 2s);
        }
        // An end whose partner has gone finds that out when it next writes its status.
        wait();
        for (End* end : ends)
            for (int sends = 0; sends < 8; ++sends) end->send(Message(8), Haste::none);
        wait();
        for (End* end : ends) end->drain();
        meet(two.a, two.b);
        for (int sends = 0; sends < 8; ++sends) meet(two.b, two.a);
        CHECK(meet(two.a, two.b));
    }
}

TEST(a_failed_shortcut_gives_way_to_datagrams_and_is_made_again) {
    for (const unsigned host : {0U, 1U}) {
        Met two;
        model::fail_queue_pairs(host, IBV_QPT_RC);
        two.a.send(Message(8));
        two.b.send(Message(8));
        const Time now = Clock::now();
        for (End* end : {&two.a, &two.b}) end->link.tend(now);
        CHECK(!deliver(two.a, two.b) && !deliver(two.b, two.a));
        CHECK(!meet(two.a, two.b));
        for (End* end : {&two.a, &two.b}) end->link.tend(now + 2s);
        CHECK(meet(two.a, two.b));
    }
}

TEST(shortcuts_are_few_and_pass_from_idle_peers_to_busy_ones) {
    Two two({"TERN_VERBS_SHORTCUTS=1"});
    Node third(2);
    End to_third(two.first, third);
    End from_third(third, two.first);
    const Time now = Clock::now();
    CHECK(meet(two.a, two.b));
    two.a.link.tend(now);
    CHECK(!meet(from_third, to_third) && !meet(to_third, from_third));
    two.a.link.tend(now + 2s);
    CHECK(meet(to_third, from_third));
    CHECK(!deliver(two.b, two.a) && !deliver(two.a, two.b));
}

TEST(only_frames_keep_a_shortcut_from_other_peers) {
    for (const Haste haste : {Haste::leads, Haste::none}) {
        Two two({"TERN_VERBS_SHORTCUTS=1"});
        Node third(2);
        End to_third(two.first, third);
        End from_third(third, two.first);
        const Time now = Clock::now();
        CHECK(meet(two.a, two.b));
        two.a.link.tend(now);
        deliver(two.a, two.b, 56, haste);
        two.a.link.tend(now + 2s);
        CHECK_EQ(meet(to_third, from_third), haste == Haste::none);
    }
}

TEST(a_peer_that_refuses_is_invited_ever_more_seldom_but_may_itself_invite) {
    Two two;
    Time now = Clock::now();
    for (int seconds = 0; seconds < 100; ++seconds) {
        two.a.link.tend(now += 1s);
        two.a.link.note(two.a.route);
    }
    CHECK_EQ(conditions().connected_pairs_made, 6);
    CHECK(two.a.link.note(two.a.route).empty());
    meet(two.b, two.a);
    CHECK_EQ(two.first.context.stats.shortcuts_opened, 1);
}

TEST(there_is_no_shortcut_where_it_cannot_work) {
    const auto works = [](Two&& two) { return meet(two.a, two.b); };
    CHECK(!works(Two({}, Profile::datagram)));
    CHECK(!works(Two({"TERN_VERBS_SHORTCUTS=0"})));
    Two two;
    conditions().hosts[1].locked_limit = 0;
    CHECK(!meet(two.a, two.b));
    CHECK_EQ(conditions().remote_keys, 1);
}

TEST(a_malformed_note_is_counted_and_makes_nothing) {
    Two two;
    CHECK(two.a.hear(Message(3)).empty());
    CHECK(two.a.hear(Message(sizeof(verbs::Invitation))).empty());
    CHECK_EQ(two.first.context.stats.packets_malformed, 2);
    CHECK_EQ(conditions().connected_pairs_made, 0);
}
