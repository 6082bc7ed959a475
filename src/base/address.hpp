// What an endpoint publishes so that peers can reach it. docs/protocol.md gives the layout.
#pragma once

#include <tern/tern.h>

#include <array>
#include <bit>
#include <cstdint>
#include <utility>

namespace tern {

static_assert(std::endian::native == std::endian::little, "the wire format is little-endian");

inline constexpr std::uint8_t wire_version = 1;

// A peer's number at one endpoint: in a job, its rank.
enum class PeerId : std::uint32_t {};

// Random and public: names an endpoint in packets and in shared memory.
enum class EndpointId : std::uint64_t {};

enum class Transport : std::uint8_t { self, shm, verbs, udp };

constexpr const char* name_of(Transport transport) {
    return std::array{"self", "shm", "verbs", "udp"}[std::to_underlying(transport)];
}

struct UdpContact {
    std::array<std::uint8_t, 16> ip; // IPv6, or IPv4 mapped into it
    std::uint16_t port;
};

struct VerbsContact {
    std::array<std::uint8_t, 16> gid;
    std::uint16_t lid;
    std::uint16_t partition_key;
    std::array<std::uint8_t, 3> queue_pair;
    std::uint8_t traits; // MTU and abilities, as verbs/ encodes them
};

struct Address {
    std::uint8_t version;
    std::uint8_t transports : 3;     // a bit each for shm, verbs and udp
    std::uint8_t allowance_log2 : 5; // the credit that each peer starts with; 0 for none
    UdpContact udp;
    VerbsContact verbs;
    std::array<std::uint8_t, 6> host; // equal where shared memory can work
    std::array<std::uint8_t, 6> name; // the EndpointId
    std::uint64_t key;                // random and secret: every packet to this endpoint carries it

    [[nodiscard]] EndpointId id() const {
        std::array<std::uint8_t, 8> wide{name[0], name[1], name[2], name[3], name[4], name[5]};
        return std::bit_cast<EndpointId>(wide);
    }
    [[nodiscard]] bool offers(Transport transport) const { return (transports & bit(transport)) != 0; }
    void offer(Transport transport) { transports = (transports | bit(transport)) & 7U; }

private:
    static unsigned bit(Transport transport) { return (1U << std::to_underlying(transport)) >> 1; }
};
static_assert(sizeof(Address) == sizeof(tern_address_t));

} // namespace tern
