#include "verbs/contact.hpp"

#include "verbs/verbs.hpp"

#include <arpa/inet.h>

#include <algorithm>

namespace tern::verbs {
namespace {

constexpr std::array<std::uint8_t, 12> ipv4_prefix{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff};

} // namespace

bool is_ipv4(const Gid& gid) { return std::equal(ipv4_prefix.begin(), ipv4_prefix.end(), gid.begin()); }

bool is_link_local(const Gid& gid) {
    return is_ipv4(gid) ? gid[12] == 169 && gid[13] == 254 : gid[0] == 0xfe && (gid[1] & 0xc0) == 0x80;
}

bool in_one_subnet(const Gid& one, const Gid& other) {
    return std::equal(one.begin(), one.begin() + 8, other.begin());
}

const char* name_of(Fabric fabric) {
    return std::array{"InfiniBand", "GID-routed", "RoCE v1", "RoCE v2"}[static_cast<std::size_t>(fabric)];
}

std::string describe(const Gid& gid) {
    std::array<char, INET6_ADDRSTRLEN> text{};
    return is_ipv4(gid) ? ::inet_ntop(AF_INET, &gid[ipv4_prefix.size()], text.data(), text.size())
                        : ::inet_ntop(AF_INET6, gid.data(), text.data(), text.size());
}

std::string describe(const VerbsContact& contact) {
    return contact.lid != 0 ? fmt::format("LID {} QP {:#x}", contact.lid, queue_pair_of(contact))
                            : fmt::format("GID {} QP {:#x}", describe(contact.gid), queue_pair_of(contact));
}

std::string mismatch(const VerbsContact& own, const VerbsContact& peer) {
    const Fabric here = traits_of(own).fabric;
    const Fabric there = traits_of(peer).fabric;
    const unsigned mtu = traits_of(peer).mtu;
    if (mtu < IBV_MTU_256 || mtu > IBV_MTU_4096) return "its verbs address is malformed";
    if (is_ethernet(here) != is_ethernet(there) || (own.lid == 0) != (peer.lid == 0))
        return fmt::format("its port is {} and this one is {}: name ports of one fabric in TERN_DEVICES",
                           name_of(there), name_of(here));
    if (is_ethernet(here) && (here != there || is_ipv4(own.gid) != is_ipv4(peer.gid)))
        return fmt::format(
            "it uses {} at {} and this rank uses {} at {}: both need the same RoCE version and IP version; "
            "see TERN_VERBS_GID_INDEX",
            name_of(there), describe(peer.gid), name_of(here), describe(own.gid));
    if (partition_of(own.partition_key) != partition_of(peer.partition_key))
        return fmt::format(
            "its partition key is {:#06x} and this rank's is {:#06x}: set TERN_VERBS_PKEY to one that both "
            "have",
            peer.partition_key, own.partition_key);
    if (((own.partition_key | peer.partition_key) & full_member) == 0)
        return fmt::format(
            "both ports are limited members of partition {:#06x}, and so can talk only to full members: set "
            "TERN_VERBS_PKEY to another partition, or have the subnet manager grant full membership",
            own.partition_key);
    return {};
}

} // namespace tern::verbs
