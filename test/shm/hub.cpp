#include "protocol/cluster.hpp"

#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>

namespace {

using namespace cluster;

void send_numbered(Cluster& nodes, std::size_t from, std::uint64_t& next, int count) {
    for (int sent = 0; sent < count; ++sent, ++next) {
        const Request& send = nodes[from].send(0, {}, next);
        if (!send.complete()) nodes.settle();
        CHECK(succeeded(send));
    }
}

void expect_numbered(Node& node, std::uint32_t from, std::uint64_t count) {
    for (std::uint64_t number = 0; number < count; ++number) {
        const Request& receive = node.protocol.post({}, {0, TERN_ANY_TAG, PeerId{from}}, nullptr);
        CHECK(succeeded(receive));
        CHECK_EQ(receive.tag, number);
    }
}

TEST(a_quiet_sender_takes_no_ring) {
    Cluster nodes(2);
    std::uint64_t next = 0;
    send_numbered(nodes, 1, next, 10);
    nodes.settle();
    expect_numbered(nodes[0], 1, next);
    CHECK_EQ(nodes[0].context.stats.shm_rings_opened, 0);
}

TEST(order_holds_as_rings_run_out_and_are_evicted) {
    constexpr std::uint32_t senders = shm::Segment::ring_count + 4;
    Cluster nodes(senders + 1);
    std::vector<std::uint64_t> next(senders + 1);
    const auto burst = [&](std::uint32_t first, std::uint32_t last) {
        for (std::uint32_t rank = first; rank <= last; ++rank) send_numbered(nodes, rank, next[rank], 100);
    };
    const std::uint64_t& opened = nodes[0].context.stats.shm_rings_opened;

    burst(1, senders);
    nodes.settle();
    CHECK_EQ(opened, shm::Segment::ring_count);

    // The senders leave their rings and write to the inbox, all before the receiver looks again.
    nodes.tick();
    nodes[0].protocol.tick();
    for (std::uint32_t rank = 1; rank <= 8; ++rank) {
        send_numbered(nodes, rank, next[rank], 1);
        nodes[rank].poll();
        send_numbered(nodes, rank, next[rank], 1);
    }
    nodes.settle();

    burst(senders - 3, senders);
    burst(1, 2);
    nodes.settle();
    CHECK_EQ(opened, shm::Segment::ring_count + 6);
    for (std::uint32_t rank = 1; rank <= senders; ++rank) expect_numbered(nodes[0], rank, next[rank]);
}

// In a ping-pong every record takes the reply line, and the ring's head never moves.
TEST(a_line_record_cannot_overtake_by_way_of_an_evicted_ring) {
    constexpr std::uint32_t senders = 8;
    Cluster nodes(senders + 1);
    for (std::uint32_t rank = 1; rank <= senders; ++rank)
        for (int trip = 0; trip < 50; ++trip)
            for (const auto& [from, to] : {std::pair{rank, 0U}, std::pair{0U, rank}}) {
                nodes[to].post(from, {});
                nodes[from].send(to, {});
                nodes.settle();
            }
    nodes.tick();
    nodes[0].protocol.tick();
    std::vector<std::uint64_t> next(senders + 1);
    for (std::uint32_t rank = 1; rank <= senders; ++rank) {
        nodes[rank].poll();
        send_numbered(nodes, rank, next[rank], 40);
    }
    nodes.settle();
    CHECK_EQ(nodes[0].context.stats.shm_rings_opened, 2 * senders);
    for (std::uint32_t rank = 1; rank <= senders; ++rank) expect_numbered(nodes[0], rank, next[rank]);
}

TEST(a_dead_peers_memory_is_let_go_and_a_locked_ring_is_cleared) {
    Cluster nodes(2);
    std::uint64_t next = 0;
    send_numbered(nodes, 1, next, 100);
    nodes.settle();
    shm::Segment& segment = nodes[0].hub().segment();
    CHECK_EQ(syscall(SYS_mlock, &segment.rings[0], 1), 0);
    CHECK(nodes[0].hub().channel(PeerId{1}).segment() != nullptr);
    nodes.kill(1);
    nodes.tick();
    CHECK(nodes[0].hub().channel(PeerId{1}).segment() == nullptr);
    CHECK(std::ranges::all_of(segment.rings[0].bytes, [](std::byte byte) { return byte == std::byte{}; }));
}

// The sanitizers need descriptors of their own.
#ifndef TERN_SANITIZED
TEST(a_shortage_of_descriptors_only_delays_a_first_message) {
    Cluster nodes(2);
    rlimit limit{};
    getrlimit(RLIMIT_NOFILE, &limit);
    const rlimit none{0, limit.rlim_max};
    setrlimit(RLIMIT_NOFILE, &none);
    const Request& send = nodes[1].send(0, {});
    nodes[1].protocol.poll_local();
    setrlimit(RLIMIT_NOFILE, &limit);
    CHECK(!send.complete());
    nodes.settle();
    CHECK(succeeded(send));
}
#endif

TEST(what_a_peer_sent_before_it_died_is_delivered) {
    Cluster nodes(2);
    std::uint64_t next = 0;
    send_numbered(nodes, 1, next, 1000);
    nodes.kill(1);
    nodes.tick();
    expect_numbered(nodes[0], 1, next);
    CHECK_EQ(nodes[0].post(1, {}).result(), TERN_ERR_PEER_LOST);
}

TEST(an_inbox_survives_a_writer_killed_with_its_lock) {
    Cluster nodes(2);
    std::uint64_t next = 0;
    send_numbered(nodes, 1, next, 1);
    shm::Inbox& inbox = nodes[1].hub().channel(PeerId{0}).segment()->inbox;
    if (const pid_t writer = fork(); writer == 0) {
        inbox.lock.try_lock();
        std::memset(inbox.ring.at(inbox.writer.tail()) + sizeof(std::uint32_t), 0xff, 1000);
        raise(SIGKILL);
    } else {
        waitpid(writer, nullptr, 0);
    }
    send_numbered(nodes, 1, next, 20);
    nodes.settle();
    expect_numbered(nodes[0], 1, next);
    CHECK_EQ(nodes[0].protocol.unexpected().size(), 0);
    CHECK_EQ(nodes[0].context.stats.records_malformed, 0);
}

TEST(a_door_stays_shut_without_the_key) {
    Cluster nodes(1);
    const auto answers = [&](const Address& address) {
        shm::Visit visit(address);
        visit.advance();
        nodes[0].hub().answer_door();
        return visit.advance() == shm::Visit::Outcome::answered;
    };
    Address address = nodes[0].protocol.transports().own();
    CHECK(answers(address));
    address.key ^= 1;
    CHECK_THROWS(answers(address), "wrong key");
}

} // namespace
