// What a peer costs in a job of 100,000. No packet is sent.
#include "protocol/cluster.hpp"

#include <malloc.h>

namespace {

using namespace cluster;

// A sanitizer's allocator keeps no such count.
#ifndef TERN_SANITIZED
std::size_t heap_in_use() {
    const struct mallinfo2 heap = mallinfo2();
    return heap.uordblks + heap.hblkhd;
}

TEST(a_silent_peer_costs_16_bytes_and_a_known_one_256) {
    constexpr std::uint32_t peers = 100000;
    Settings settings = quiet_settings();
    settings.transports = {Transport::udp};
    settings.devices = {"lo"};
    Context context(settings);
    const std::size_t fixed = [&] {
        const std::size_t before = heap_in_use();
        const Protocol alone(context, {1, true});
        return heap_in_use() - before;
    }();

    const std::size_t start = heap_in_use() + fixed;
    Protocol protocol(context, {peers, true});
    Address address = protocol.transports().own();
    for (std::uint32_t peer = 0; peer < peers; ++peer) {
        std::memcpy(address.name.data(), &peer, sizeof peer);
        CHECK_EQ(protocol.introduce(address), PeerId{peer});
    }
    const auto bytes_a_peer = [&] { return (heap_in_use() - start) / peers - sizeof(Address); };
    CHECK_LE(bytes_a_peer(), 16);

    for (std::uint32_t peer = 0; peer < peers; ++peer) protocol.peer(PeerId{peer});
    CHECK_LE(bytes_a_peer(), 256);
    CHECK_EQ(protocol.introduce(address), PeerId{peers - 1});
}
#endif

TEST(hot_structures_keep_their_sizes) {
    CHECK_EQ(sizeof(Peer), 56);
    CHECK_EQ(sizeof(IndexEntry), cache_line);
}

} // namespace
