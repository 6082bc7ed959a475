#include "protocol/cluster.hpp"

#include <random>

namespace {

using namespace cluster;
using namespace tern::shm;

TEST(a_tray_belongs_to_whoever_read_it_last) {
    const auto trays = std::make_unique<Trays>();
    TrayRack first(*trays, true);
    TrayRack second(*trays, false);
    const std::vector<std::byte> payload = pattern(Ring::max_payload, 1);
    const RecordHeader header = RecordHeader::make(RecordKind::piece, payload.size());
    const auto ticket = [&](std::uint32_t number) {
        return Record{RecordHeader::make(RecordKind::shm_tray, sizeof header, number), bytes_of(header)};
    };

    CHECK(!second.suits(payload));
    CHECK(!first.suits(Bytes(payload).first(Trays::longest_for_ring)));
    for (std::uint32_t count = 0; count < Trays::count; ++count) {
        CHECK(first.suits(payload));
        const std::uint32_t number = first.load(payload);
        CHECK(std::ranges::equal(second.open(ticket(number)).value().payload, payload));
        second.keep(number);
    }
    CHECK(!first.suits(payload));
    CHECK(second.suits(payload));
    CHECK(!second.open(ticket(Trays::count)));
    CHECK(!TrayRack().open(ticket(0)));
}

TEST(messages_stay_whole_and_in_order_across_ring_line_and_trays) {
    Cluster nodes(2);
    std::mt19937 random(1);
    for (std::size_t round = 0; round < 300; ++round) {
        std::deque<std::vector<std::byte>> out;
        std::deque<std::vector<std::byte>> in;
        for (auto count = random() % 6; count != 0; --count) {
            const auto from = static_cast<std::uint32_t>(random() % 2);
            const std::size_t length =
                random() % std::array<std::size_t, 4>{9, 60, 40000, 300000}[random() % 4];
            nodes[1 - from].post(from, in.emplace_back(length));
            nodes[from].send(1 - from, out.emplace_back(pattern(length, round + count)));
            if (random() % 2 == 0) nodes[random() % 2].poll();
        }
        nodes.settle();
        CHECK(in == out);
    }
}

TEST(a_rendezvous_each_way_goes_by_trays_alone) {
    Cluster nodes(2);
    const std::vector<std::byte> out = pattern(4 * MiB, 1);
    for (int round = 0; round < 2; ++round) {
        std::vector in(2, std::vector<std::byte>(out.size()));
        const Position before = nodes[0].hub().segment().rings[0].consumed;
        for (const std::uint32_t rank : {0, 1}) nodes[rank].post(1 - rank, in[rank]);
        for (const std::uint32_t rank : {0, 1}) nodes[rank].send(1 - rank, out);
        nodes.settle();
        CHECK(in[0] == out && in[1] == out);
        // The first round earns the rings.
        if (round != 0) CHECK_LT(nodes[0].hub().segment().rings[0].consumed - before, 2 * Ring::capacity);
    }
}

} // namespace
