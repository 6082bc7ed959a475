// What the fields of a VerbsContact mean.
#pragma once

#include "base/address.hpp"
#include "verbs/objects.hpp"

#include <string>

namespace tern::verbs {

using Gid = std::array<std::uint8_t, 16>;

enum class Fabric : std::uint8_t {
    local_ids,  // InfiniBand and Omni-Path
    global_ids, // the same where every packet needs a global route header, and fabrics with no LIDs
    roce_v1,
    roce_v2
};

constexpr bool is_ethernet(Fabric fabric) { return fabric >= Fabric::roce_v1; }

struct Traits {
    std::uint8_t mtu : 3; // an ibv_mtu
    Fabric fabric : 2;
    bool rc : 1;           // moves a rendezvous by RDMA
    bool ud_zcopy : 1;     // moves a rendezvous by scattered datagrams
    bool several_lids : 1; // its LMC is above zero
};

inline constexpr std::uint16_t full_member = 0x8000;
constexpr std::uint16_t partition_of(std::uint32_t key) { return key & 0x7fffU; }

inline Traits traits_of(const VerbsContact& contact) { return std::bit_cast<Traits>(contact.traits); }

inline std::uint32_t queue_pair_of(const VerbsContact& contact) {
    const auto [low, middle, high] = contact.queue_pair;
    return std::uint32_t{low} | std::uint32_t{middle} << 8 | std::uint32_t{high} << 16;
}

inline VerbsContact with_queue_pair(VerbsContact contact, std::uint32_t number) {
    contact.queue_pair = {static_cast<std::uint8_t>(number), static_cast<std::uint8_t>(number >> 8),
                          static_cast<std::uint8_t>(number >> 16)};
    return contact;
}

bool is_ipv4(const Gid& gid);
bool is_link_local(const Gid& gid);
bool in_one_subnet(const Gid& one, const Gid& other);

const char* name_of(Fabric fabric);
std::string describe(const Gid& gid);
std::string describe(const VerbsContact& contact);

} // namespace tern::verbs
