// A strict model of RDMA adapters and their fabric. It stands in for libibverbs and librdmacm, linked first
// or through LD_PRELOAD, and refuses what hardware refuses and Soft-RoCE forgives.
//
//   MODEL_FABRIC    the file that the processes of one fabric share; without it, this process is alone
//   MODEL_PROFILE   infiniband (the default), roce or datagram
//   MODEL_LOSS      the percentage of datagrams that are lost; half as many are repeated, and swapped
//   MODEL_CUT       the first port of host 1 goes down once it has received this many bytes
//   MODEL_UNPLUGGED if 1, nothing passes through that port, though it is active
//   MODEL_NEW_LID   that port gets this LID just as its first datagram is about to arrive
//
// A process is on the host that its PMIX_RANK gives. Each host has the adapter model_0, with two ports.
// Misuse aborts the process, unless a test has made the fabric tolerant.
#pragma once

#include <infiniband/verbs.h>

#include <array>
#include <cstdint>
#include <string>

#pragma GCC visibility push(default)
namespace model {

enum class Profile : std::uint8_t {
    infiniband, // like mlx5: LIDs with an LMC of 1, partitions, path migration, moderation
    roce,       // like mlx5 on Ethernet: GID tables with holes that differ by host, an MTU of 1024
    datagram, // like EFA: no RC, no LIDs, little inline data, every send signalled, completions in any order
};

struct GidSlot {
    ibv_gid gid; // all zero in a hole
    ibv_gid_type type;
    unsigned interface;
};

struct Port {
    bool active;
    bool unplugged; // beyond the first switch, so that nothing tells the adapter
    bool needs_route_header;
    ibv_mtu mtu;
    std::uint8_t speed;
    std::uint16_t lid;
    std::uint8_t lmc;
    std::array<GidSlot, 12> gids;
    std::array<std::uint16_t, 4> partition_keys;

    std::uint64_t bytes_received;
    std::uint64_t goes_down_at; // when it has received this many; 0 for never
    std::uint16_t next_lid;     // 0 for none
    bool fails_next_datagram;
};

struct Adapter {
    Profile profile;
    bool iwarp;
    int most_address_handles;
    std::uint32_t longest_message;
    std::array<Port, 2> ports;
    bool hung; // its completion queues yield nothing
};

struct Host {
    unsigned adapter_count;
    std::array<Adapter, 2> adapters;
    std::size_t locked_limit; // applies beside RLIMIT_MEMLOCK, which root is not spared here
    bool has_ipc_lock;        // what capget says, whoever runs the test; it lifts RLIMIT_MEMLOCK
};

// What the fabric is like, and what it has seen. Change it only while no other thread is in the model.
struct Conditions {
    std::array<Host, 8> hosts;
    unsigned loss_percent;
    unsigned repeat_percent;
    unsigned swap_percent;
    ibv_mtu switch_mtu;         // only a path record reveals it
    std::uint16_t unrouted_lid; // the switches drop packets for it
    bool administrator_asleep;  // path queries wait
    bool cache_asleep;          // rdma_resolve_route itself waits, as for ibacm; set it through atomic_ref
    bool writes_linger;         // each stays in the adapter until a read follows on its connection
    bool single_records;        // a path query gives no alternate
    bool tolerant;

    unsigned violations;
    std::array<char, 200> last_violation;
    std::uint64_t registrations;
    std::uint64_t remote_keys; // that are valid now
    std::uint64_t connected_pairs_made;
    std::uint64_t address_handles_made;
    std::uint64_t path_queries;
    std::uint64_t migrations;
    std::uint64_t datagrams;
    std::uint64_t inline_datagrams;
    std::uint64_t signalled_datagrams;
    std::uint64_t doorbells;
    ibv_ah_attr last_datagram_address;
    ibv_qp_attr last_connection;
    ibv_moderate_cq moderation;
};

// What every path record says.
inline constexpr std::uint8_t path_service_level = 3;
inline constexpr std::uint8_t path_lifetime = 17;
inline constexpr std::uint16_t router_lid = 0xbff0;

Conditions& conditions();
// Starts afresh. Nothing may be open.
void rebuild(Profile profile);
// Which host's adapters this process finds from now on.
void become(unsigned host);

// These concern the first adapter of a host. Ports count from 1.
Port& port(unsigned host, unsigned number = 1);
void raise(unsigned host, unsigned port, ibv_event_type event);
void set_active(unsigned host, unsigned port, bool active);
void fail_queue_pairs(unsigned host, ibv_qp_type type);

ibv_gid ipv4_gid(std::uint8_t subnet, std::uint8_t host);

} // namespace model
#pragma GCC visibility pop
