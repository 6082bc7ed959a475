// Records that no honest peer would send.
#include "protocol/cluster.hpp"

#include <random>

namespace {

using namespace cluster;

void inject(Node& node, RecordKind kind, std::uint32_t data, std::uint64_t tag, Bytes payload) {
    static_cast<RecordSink&>(node.protocol)
        .receive(PeerId{1}, RecordHeader::make(kind, payload.size(), data, tag), payload);
}

TEST(malformed_records_are_counted_and_change_nothing) {
    Cluster nodes(3);
    const std::vector<std::byte> out = pattern(1 * MiB, 0);
    const Request& to_liar = nodes[0].send(1, out);
    const Request& to_other = nodes[0].send(2, out);
    nodes.settle();

    std::uint64_t count = 0;
    const auto refused = [&](RecordKind kind, std::uint32_t data, Bytes payload = {}, std::uint64_t tag = 1) {
        inject(nodes[0], kind, data, tag, payload);
        return nodes[0].context.stats.records_malformed == ++count;
    };
    CHECK(refused(RecordKind::none, 0));
    CHECK(refused(RecordKind::shm_enter, 0));
    CHECK(refused(RecordKind::opening, 0));
    CHECK(refused(RecordKind::opening, 0, bytes_of(Opening{max_eager + 1, 0, Handle::none, Manner::eager})));
    CHECK(refused(RecordKind::opening, 0, bytes_of(Opening{1, 0, Handle::none, Manner::rendezvous})));
    CHECK(refused(RecordKind::opening, 0, bytes_of(Opening{1, 0, Handle{1}, Manner{9}})));
    CHECK(refused(RecordKind::piece, 0, Bytes(out).first(8)));
    CHECK(refused(RecordKind::piece, on_wire(to_liar.handle), Bytes(out).first(8)));
    CHECK(refused(RecordKind::accept, on_wire(to_liar.handle), bytes_of(Acceptance{0, out.size() + 1})));
    CHECK(refused(RecordKind::accept, on_wire(to_liar.handle), bytes_of(Acceptance{9, 8})));
    CHECK(refused(RecordKind::accept, on_wire(to_liar.handle), bytes_of(Acceptance{0, 8}), 0));
    CHECK(refused(RecordKind::accept, on_wire(to_other.handle), bytes_of(Acceptance{0, 8})));
    CHECK(refused(RecordKind::done, on_wire(to_other.handle)));
    CHECK(refused(RecordKind::cancelled, 0xffffffff));
    CHECK(refused(RecordKind::ask, 0xffffffff));
    CHECK(refused(RecordKind::credit, 0xffffffff));
    CHECK(refused(RecordKind::barrier, 32));

    for (const std::uint32_t rank : {1U, 2U}) {
        std::vector<std::byte> in(out.size());
        nodes[rank].post(0, in);
        nodes.settle();
        CHECK(in == out);
    }
    CHECK(succeeded(to_liar) && succeeded(to_other));
}

struct OverUdp {
    OverUdp() {
        sender.host_names = receiver.host_names = [](PeerId) { return "here"; };
        for (Protocol* protocol : {&sender, &receiver})
            for (Protocol* other : {&sender, &receiver}) protocol->introduce(other->transports().own());
    }

    void poll_until(auto done) {
        while (!done()) {
            for (Protocol* protocol : {&receiver, &sender}) {
                protocol->transports().poll_networks(true);
                protocol->poll_local();
            }
        }
    }

    static constexpr std::array<const char*, 4> options{"TERN_TRANSPORTS=udp", "TERN_DEVICES=lo",
                                                        "TERN_LOG=none"};
    Context context{Settings::load(options.data())};
    Protocol sender{context, {2, true}};
    Protocol receiver{context, {2, true}};
};

TEST(a_send_that_is_reported_done_too_early_is_not_read_again) {
    OverUdp pair;
    auto& [context, sender, receiver] = pair;
    std::vector<std::byte> out = pattern(1 * MiB, 0);
    std::vector<std::byte> in(out.size());
    const Request& receive = receiver.post(in, {0, TERN_EXACT_TAG, PeerId{0}}, nullptr);
    const Request& send =
        sender.send(sender.peer(PeerId{1}), {out, 0, 0}, Assurance::none, Owner::program, nullptr);
    pair.poll_until([&] { return send.moved == out.size(); });
    static_cast<RecordSink&>(sender).receive(
        PeerId{1}, RecordHeader::make(RecordKind::done, 0, on_wire(send.handle)), {});
    CHECK(succeeded(send) && !receive.complete());
    std::ranges::fill(out, std::byte{0});
    pair.poll_until([&] { return receive.complete(); });
    CHECK(in == pattern(1 * MiB, 0));
}

TEST(a_long_blocking_send_lasts_until_its_packets_have_left) {
    OverUdp pair;
    const std::vector<std::byte> out = pattern(900 * KiB, 0);
    std::vector<std::byte> in(out.size());
    const Request& receive = pair.receiver.post(in, {0, TERN_EXACT_TAG, PeerId{0}}, nullptr);
    Peer& peer = pair.sender.peer(PeerId{1});
    const Request& send = pair.sender.send(peer, {out, 0, 0}, Assurance::none, Owner::blocking_call, nullptr);
    pair.poll_until([&] { return send.complete(); });
    CHECK(!send.state.rendezvous && !peer.network()->has_unsent());
    pair.poll_until([&] { return receive.complete(); });
    CHECK(in == out);
}

TEST(a_record_cannot_claim_more_than_its_packet_holds) {
    Cluster nodes(2);
    const RecordHeader header = RecordHeader::make(RecordKind::message, 1);
    static_cast<RecordSink&>(nodes[0].protocol).receive_packed(PeerId{1}, bytes_of(header));
    CHECK_EQ(nodes[0].context.stats.records_malformed, 1);
    CHECK_EQ(nodes[0].protocol.unexpected().size(), 0);
}

// AddressSanitizer watches the buffers, and every request must end once the liar is lost.
TEST(random_records_stay_inside_their_buffers) {
    for (unsigned seed = 1; seed <= 40; ++seed) {
        Cluster nodes(2);
        std::mt19937 random(seed);
        const auto small = [&](std::uint32_t bound) { return static_cast<std::uint32_t>(random() % bound); };
        std::deque<std::vector<std::byte>> buffers;
        std::vector<Request*> requests;
        for (int step = 0; step < 400; ++step) {
            if (small(6) == 0) {
                auto& buffer = buffers.emplace_back(small(100));
                requests.push_back(small(2) == 0 ? &nodes[0].post(1, buffer, small(3))
                                                 : &nodes[0].send(1, buffer, 0, Assurance::matched));
            }
            const auto kind = static_cast<RecordKind>(small(static_cast<std::uint32_t>(RecordKind::barrier)));
            std::vector<std::byte> payload(small(60));
            const Opening opening{small(120), 0, Handle{small(6)}, Manner{small(3)}};
            const Acceptance acceptance{small(50), small(120)};
            const Bytes start = kind == RecordKind::opening ? bytes_of(opening) : bytes_of(acceptance);
            if (kind != RecordKind::piece) payload.insert(payload.begin(), start.begin(), start.end());
            inject(nodes[0], kind, small(6), small(3), payload);
            nodes[0].poll();
            nodes[1].hub().answer_door();
        }
        nodes[0].protocol.lose(PeerId{1}, "lied");
        CHECK(std::ranges::all_of(requests, &Request::complete));
        CHECK(nodes[0].protocol.quiet());
    }
}

} // namespace
