// What a large job costs an endpoint.
#include "reliable/simulation.hpp"
#include "reliable/wire.hpp"
#include "unit.hpp"

#include <malloc.h>

// A sanitizer's allocator keeps its own account.
extern "C" [[gnu::weak]] std::size_t __sanitizer_get_current_allocated_bytes();

namespace tern::test {
namespace {

using reliable::Header;

std::size_t allocated() {
    if (__sanitizer_get_current_allocated_bytes != nullptr) return __sanitizer_get_current_allocated_bytes();
    const struct mallinfo2 heap = mallinfo2();
    return heap.uordblks + heap.hblkhd;
}

// Stands for every peer at once: each data packet comes back as that peer's reply. A peer's key is its name.
class Mirror final : public Link {
public:
    explicit Mirror(const Address& own) : own_(own) {}

    [[nodiscard]] LinkTraits traits() const override { return Port{}.traits; }
    [[nodiscard]] Contact contact() const override { return {}; }
    [[nodiscard]] Contact contact_in(const Address& /*address*/) const override { return {}; }
    [[nodiscard]] std::string describe(const Contact& /*contact*/) const override { return {}; }
    [[nodiscard]] std::vector<int> descriptors() const override { return {}; }

    // As much as the UDP link keeps.
    Route route(const Contact& /*contact*/) override {
        routes_.emplace_back();
        return {{}, traits().mtu};
    }

    std::size_t send(RouteId /*route*/, std::span<const Datagram> datagrams) override {
        for (const Datagram& datagram : datagrams) {
            Bytes bytes = datagram.head;
            const Header sent = *take<Header>(bytes);
            if (sent.kind != reliable::Kind::data) continue;
            Reply reply{sent, RecordHeader::make(RecordKind::message, 0)};
            reply.header.flags = 0;
            reply.header.key = own_.key;
            std::memcpy(reply.header.sender.data(), &sent.key, sent.sender.size());
            reply.header.ack = sent.sequence + 1;
            reply.header.echo = sent.turn;
            coming_.push_back(reply);
        }
        return datagrams.size();
    }

    std::span<const Bytes> receive() override {
        arrived_ = std::exchange(coming_, {});
        views_.clear();
        for (const Reply& reply : arrived_) views_.push_back(bytes_of(reply));
        return views_;
    }

private:
    struct Reply {
        Header header;
        RecordHeader record;
    };

    const Address& own_;
    std::deque<std::pair<UdpContact, std::uint32_t>> routes_;
    std::vector<Reply> coming_;
    std::vector<Reply> arrived_;
    std::vector<Bytes> views_;
};

// Its peers' addresses are worked out, so that only the network allocates.
class Job final : public RecordSink {
public:
    PeerId introduce(const Address& /*address*/) override { unit::fail("nobody is new"); }
    const Address& address_of(PeerId peer) const override {
        ++look_ups;
        peer_.key = static_cast<std::uint64_t>(peer) + 1;
        std::memcpy(peer_.name.data(), &peer_.key, peer_.name.size());
        return peer_;
    }
    void receive_packed(PeerId /*peer*/, Bytes /*records*/) override { ++replies; }
    bool receive(PeerId /*peer*/, RecordHeader /*header*/, Bytes /*payload*/) override {
        return ++replies, true;
    }
    void lose(PeerId /*peer*/, std::string_view reason) override { unit::fail(reason); }

    std::size_t replies = 0;
    mutable std::size_t look_ups = 0;

private:
    mutable Address peer_{};
};

TEST(an_idle_peer_costs_at_most_176_bytes_and_no_work) {
    const Simulation clock;
    Context context(Settings::defaults());
    const Address own{.version = wire_version, .key = 42};
    Job job;
    Links links;
    links.push_back(std::make_unique<Mirror>(own));
    reliable::Network network(context, own, std::move(links), job, &Simulation::now);

    std::uint32_t peers = 0;
    const auto talk_until = [&](std::uint32_t count) {
        while (peers < count) {
            for (int i = 0; i < 100; ++i)
                CHECK(network.channel(PeerId{peers++})
                          .try_send(RecordHeader::make(RecordKind::message, 0), {}, Departure::now));
            network.poll();
            Simulation::skip(2ms);
            network.poll();
        }
        CHECK_EQ(job.replies, count);
        return allocated();
    };
    const std::size_t before = talk_until(100);
    // The second count has just made the index grow.
    for (const std::uint32_t count : {100'000, 108'000}) CHECK_LE((talk_until(count) - before) / count, 176);

    // No timer is left, and polls touch no peer.
    CHECK(network.settled());
    CHECK(network.arm() == never);
    const auto before_polls = std::pair(job.look_ups, context.stats.packets_sent);
    for (int i = 0; i < 1000; ++i) {
        Simulation::skip(1s);
        CHECK(!network.poll());
    }
    CHECK(std::pair(job.look_ups, context.stats.packets_sent) == before_polls);
}

} // namespace
} // namespace tern::test
