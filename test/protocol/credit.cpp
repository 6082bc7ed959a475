#include "protocol/cluster.hpp"

#include <random>

namespace {

using namespace cluster;

Settings capped_at(std::size_t cap) {
    Settings settings = quiet_settings();
    settings.unexpected_max = cap;
    return settings;
}

// Senders run ahead at random while the receiver takes messages from anywhere in the queue.
void flood(std::size_t cap, unsigned seed) {
    constexpr std::uint32_t senders = 5;
    constexpr std::uint64_t messages = 1500;
    struct Transfer {
        std::uint32_t from;
        std::vector<std::byte> out, in;
        Request* send;
        Request* receive;
    };
    Cluster nodes(senders + 1, capped_at(cap));
    std::mt19937 random(seed);
    std::deque<Transfer> transfers;
    std::vector<std::uint64_t> unposted;
    while (transfers.size() < messages || !unposted.empty()) {
        const auto choice = random() % 8;
        if (choice < 3 && transfers.size() < messages) {
            const std::uint64_t tag = unposted.emplace_back(transfers.size());
            const std::size_t length = random() % (random() % 10 == 0 ? 70000 : 200);
            Transfer& transfer =
                transfers.emplace_back(Transfer{static_cast<std::uint32_t>(random() % (senders + 1)),
                                                pattern(length, tag), std::vector<std::byte>(length)});
            transfer.send =
                &nodes[transfer.from].send(0, transfer.out, tag, static_cast<Assurance>(random() % 8 % 3));
        } else if (choice < 5 && !unposted.empty()) {
            std::swap(unposted[random() % unposted.size()], unposted.back());
            Transfer& transfer = transfers[unposted.back()];
            transfer.receive = &nodes[0].post(transfer.from, transfer.in, unposted.back());
            unposted.pop_back();
        } else {
            nodes[random() % (senders + 1)].poll();
        }
    }
    nodes.settle();
    for (const Transfer& transfer : transfers) {
        CHECK(succeeded(*transfer.send));
        CHECK(succeeded(*transfer.receive));
        CHECK(transfer.in == transfer.out);
    }
    CHECK_LE(nodes[0].context.stats.unexpected_bytes_peak, cap);
    for (std::uint32_t rank = 0; rank <= senders; ++rank) {
        CHECK(nodes[rank].protocol.quiet());
        CHECK_EQ(nodes[rank].context.stats.records_malformed, 0);
    }
}

TEST(the_cap_holds_and_everything_arrives) {
    for (const std::size_t cap : {0UL, 200UL, 4 * KiB, 100 * KiB, 1 * MiB, 64 * MiB})
        for (unsigned seed = 1; seed <= 3; ++seed) flood(cap, seed);
}

TEST(credit_that_idle_senders_hold_is_recalled) {
    constexpr std::size_t cap = 1 * MiB;
    Cluster nodes(9, capped_at(cap));
    std::vector<std::byte> buffer(100 * KiB);
    for (std::uint32_t rank = 1; rank < 8; ++rank)
        for (int message = 0; message < 40; ++message) {
            nodes[0].post(rank, buffer);
            nodes[rank].send(0, Bytes(buffer).first(10 * KiB));
            nodes.settle();
        }
    // Three quarters of the cap, none of it received.
    for (int message = 0; message < 7; ++message) {
        const Request& send = nodes[8].send(0, buffer);
        nodes.settle();
        CHECK(succeeded(send));
    }
    CHECK_EQ(nodes[0].context.stats.credit_refusals, 0);
}

TEST(a_refused_sender_is_given_credit_when_memory_is_freed) {
    Cluster nodes(3, capped_at(64 * KiB));
    std::vector<std::byte> buffer(1 * KiB);
    const auto leaves_at_once = [&](std::uint32_t rank) {
        const Request& send = nodes[rank].send(0, buffer);
        nodes.settle();
        return send.complete();
    };
    int sent = 1;
    while (leaves_at_once(1)) ++sent;
    CHECK_GE(sent, 50);
    int within_allowance = 0;
    while (leaves_at_once(2)) ++within_allowance;
    CHECK_LE(within_allowance, 4);
    while (sent-- != 0) nodes[0].post(1, buffer);
    nodes.settle();
    CHECK(leaves_at_once(2));
    CHECK(leaves_at_once(1));
}

TEST(asking_for_more_than_the_cap_does_not_end_eager_sends) {
    Cluster nodes(2, capped_at(64 * KiB));
    std::vector<std::byte> buffer(100 * KiB);
    for (const std::size_t length : {buffer.size(), 30 * KiB}) {
        const Request& send = nodes[1].send(0, Bytes(buffer).first(length));
        nodes.settle();
        CHECK_EQ(send.complete(), length < 64 * KiB);
        nodes[0].post(1, buffer);
        nodes.settle();
        nodes.tick();
    }
}

TEST(a_stopped_holder_of_credit_delays_others_by_one_tick_at_most) {
    Cluster nodes(3, capped_at(64 * KiB));
    std::vector<std::byte> buffer(50 * KiB);
    nodes[0].post(1, buffer);
    nodes[1].send(0, Bytes(buffer).first(4 * KiB));
    nodes[2].send(0, {}, 9);
    nodes.settle();

    const Request& receive = nodes[0].post(2, buffer);
    const std::vector<std::byte> payload = pattern(buffer.size(), 1);
    nodes[2].send(0, payload);
    const auto without_the_holder = [&] {
        for (int round = 0; round < 10; ++round) nodes[0].poll(), nodes[2].poll();
    };
    without_the_holder();
    CHECK(!receive.complete());
    nodes[0].protocol.tick();
    without_the_holder();
    CHECK(succeeded(receive));
    CHECK(buffer == payload);
}

} // namespace
