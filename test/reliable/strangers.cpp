// Packets that do not belong are dropped and counted, change nothing, and get no answer.
#include "reliable/simulation.hpp"
#include "reliable/wire.hpp"
#include "unit.hpp"

namespace tern::test {
namespace {

using reliable::FragmentHeader;
using reliable::Header;
using reliable::Kind;

// Records what `a` sends to `b`, and puts frames straight into b's port.
struct Relay : Simulation {
    Relay() {
        filter = [this](const Port& from, const Frame& frame) {
            if (&from == &port(a)) seen.push_back(frame);
            return true;
        };
        b.send(a, 8);
        a.send(b, 50'000);
        a.send(b, 8, 3);
        run_until_finished();
        filter = nullptr;
    }

    // Says how many packets b sent in return.
    std::uint64_t inject(const std::vector<Frame>& frames) {
        const std::uint64_t before = b.stats().packets_sent;
        port(b).arrived.insert(port(b).arrived.end(), frames.begin(), frames.end());
        run_for(10ms);
        return b.stats().packets_sent - before;
    }

    // The last thing that `a` sent, changed.
    template <typename Change>
    Frame forge(Change change, std::size_t body_size, Bytes body_start = {}) {
        Bytes bytes(seen.back());
        Header header = *take<Header>(bytes);
        header.kind = Kind::data;
        header.flags = 0;
        header.sequence = 1000;
        change(header);
        Frame frame(sizeof header + body_size);
        copy_bytes(frame.data(), bytes_of(header));
        copy_bytes(frame.data() + sizeof header, body_start);
        return frame;
    }

    void check_still_works() {
        CHECK_EQ(b.peer(a).messages_received, 4);
        a.send(b, 2 * MiB);
        b.send(a, 8);
        run_until_finished();
        CHECK_EQ(b.peer(a).messages_received, 5);
        CHECK_EQ(a.peer(b).messages_received, 2);
    }

    Host& a = add_host();
    Host& b = add_host();
    std::vector<Frame> seen;
};

TEST(another_jobs_packets_are_foreign) {
    const std::vector<Frame> earlier_job = Relay().seen;
    Relay relay;
    CHECK_EQ(relay.inject(earlier_job), 0);
    CHECK_EQ(relay.b.stats().packets_foreign, earlier_job.size());
    relay.check_still_works();
}

TEST(another_ranks_packets_are_foreign) {
    Relay relay;
    Host& c = relay.add_host();
    relay.port(c).arrived.assign(relay.seen.begin(), relay.seen.end());
    relay.run_for(10ms);
    CHECK_EQ(c.stats().packets_foreign, relay.seen.size());
    CHECK_EQ(c.stats().packets_sent, 0);
}

TEST(a_replay_delivers_nothing_twice) {
    Relay relay;
    const auto data = std::count_if(relay.seen.begin(), relay.seen.end(),
                                    [](const Frame& frame) { return frame[1] == std::byte{0}; });
    relay.inject(relay.seen);
    CHECK_EQ(relay.b.stats().packets_duplicate, data);
    relay.check_still_works();
}

TEST(a_wrong_key_version_or_sender_is_foreign) {
    Relay relay;
    Address newer = relay.a.address;
    ++newer.version;
    ++newer.name[0];
    const auto introduce = [&](const Address& address, std::size_t changed) {
        return relay.forge(
            [&](Header& header) {
                ++header.sender[changed];
                header.flags = reliable::flag::introduces;
            },
            sizeof address + 16, std::as_bytes(std::span(&address, 1)));
    };
    const std::vector<Frame> frames{
        relay.forge([](Header& header) { header.key ^= std::uint64_t{1} << 63; }, 16),
        relay.forge([](Header& header) { ++header.version; }, 16),
        relay.forge([](Header& header) { ++header.sender[5]; }, 16),
        introduce(newer, 0),           // which the sink turns away
        introduce(relay.a.address, 1), // which is not the sender's
        Frame(),
        Frame(relay.seen.back().begin(), relay.seen.back().begin() + 31),
    };
    CHECK_EQ(relay.inject(frames), 0);
    CHECK_EQ(relay.b.stats().packets_foreign, frames.size());
    relay.check_still_works();
}

TEST(fields_that_make_no_sense_are_malformed) {
    Relay relay;
    const auto kind = [](Kind chosen) { return [chosen](Header& header) { header.kind = chosen; }; };
    const auto fragment = [&](FragmentHeader where, std::size_t size) {
        return relay.forge(kind(Kind::fragment), sizeof where + size, bytes_of(where));
    };
    const reliable::RailList too_many{.edition = 9, .count = 5};
    const std::vector<Frame> frames{
        relay.forge(kind(Kind{9}), 16),
        relay.forge([](Header& header) { header.flags = 0x80; }, 16),
        relay.forge([](Header& header) { header.kind = Kind::ack, header.sequence = 8185; }, 1),
        relay.forge([](Header& header) { header.flags = reliable::flag::introduces; }, 63),
        relay.forge([](Header& header) { header.sequence = 9000; }, 16),
        relay.forge([](Header& header) { ++header.ack; }, 16),
        relay.forge(kind(Kind::data), 15),
        relay.forge(kind(Kind::data), 1441),
        relay.forge(kind(Kind::ack), 225),
        relay.forge(kind(Kind::close), 1),
        relay.forge(kind(Kind::probe), sizeof too_many - 1),
        relay.forge(kind(Kind::answer), sizeof too_many, bytes_of(too_many)),
        relay.forge(kind(Kind::fragment), 3),
        fragment({0, 1000}, 0),
        fragment({0, 1000}, 100),
        fragment({100, 1000}, 144),
        fragment({864, 1000}, 144),
        fragment({0, 60000}, 144),
    };
    CHECK_EQ(relay.inject(frames), 0);
    CHECK_EQ(relay.b.stats().packets_malformed, frames.size());
    relay.check_still_works();
}

} // namespace
} // namespace tern::test
