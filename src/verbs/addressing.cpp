#include "verbs/addressing.hpp"

#include <endian.h>
#include <net/if.h>

#include <algorithm>
#include <span>
#include <tuple>

namespace tern::verbs {
namespace {

constexpr std::size_t most_gids = 1024; // in use on one device
constexpr std::uint16_t default_partition = 0x7fff;

Fabric fabric_of(const ibv_port_attr& port, const ibv_gid_entry& entry) {
    if (port.link_layer == IBV_LINK_LAYER_ETHERNET)
        return entry.gid_type == IBV_GID_TYPE_ROCE_V2 ? Fabric::roce_v2 : Fabric::roce_v1;
    return port.lid == 0 || (port.flags & IBV_QPF_GRH_REQUIRED) != 0 ? Fabric::global_ids : Fabric::local_ids;
}

std::string describe(const PartitionEntry& entry) {
    return fmt::format("{:#06x} ({} member)", entry.key, (entry.key & full_member) != 0 ? "full" : "limited");
}

template <typename Entry>
std::string listed(const std::vector<Entry>& entries) {
    std::string text;
    for (const Entry& entry : entries) text += (text.empty() ? "" : ", ") + describe(entry);
    return text;
}

} // namespace

std::string describe(const GidEntry& entry) {
    std::array<char, IF_NAMESIZE> interface{};
    const bool named = entry.interface != 0 && ::if_indextoname(entry.interface, interface.data()) != nullptr;
    return fmt::format("GID {} = {} ({}{}{})", entry.index, describe(entry.gid), name_of(entry.fabric),
                       named ? ", " : "", interface.data());
}

PortTables::PortTables(ibv_context& device, std::uint8_t port) {
    succeed(ibv_query_port(&device, port, &attributes), "query the port");
    if (!active()) return;

    std::vector<ibv_gid_entry> table(most_gids);
    const ssize_t count = ibv_query_gid_table(&device, table.data(), table.size(), 0);
    succeed(count < 0 ? static_cast<int>(-count) : 0, "read the GID table");
    for (const ibv_gid_entry& entry : std::span(table).first(static_cast<std::size_t>(count)))
        if (entry.port_num == port && entry.gid.global.interface_id != 0)
            gids.push_back({std::bit_cast<Gid>(entry.gid.raw), entry.gid_index, fabric_of(attributes, entry),
                            entry.ndev_ifindex});

    for (std::uint16_t index = 0; index < attributes.pkey_tbl_len; ++index)
        if (__be16 key = 0;
            ibv_query_pkey(&device, port, index, &key) == 0 && partition_of(be16toh(key)) != 0)
            partitions.push_back({be16toh(key), index});
}

GidEntry PortTables::choose_gid(const Settings& settings, unsigned interface) const {
    if (gids.empty()) fail(TERN_ERR_SYSTEM, "it has no GID: on RoCE, give its interface an IP address");
    if (settings.verbs_gid_index) {
        const auto named = std::ranges::find(gids, *settings.verbs_gid_index, &GidEntry::index);
        if (named == gids.end())
            fail(TERN_ERR_SETTING, "TERN_VERBS_GID_INDEX is {}, but the port has only {}",
                 *settings.verbs_gid_index, listed(gids));
        return *named;
    }
    // By kind and never by index, so that hosts whose tables differ still agree.
    return *std::ranges::min_element(gids, {}, [&](const GidEntry& entry) {
        return std::tuple(interface != 0 && entry.interface != interface,
                          is_ethernet(entry.fabric) && is_link_local(entry.gid),
                          entry.fabric == Fabric::roce_v1, !is_ipv4(entry.gid));
    });
}

PartitionEntry PortTables::choose_partition(Optional<Count> wanted) const {
    if (partitions.empty()) fail(TERN_ERR_SYSTEM, "it belongs to no partition");
    const auto unwanted = [&](const PartitionEntry& entry) {
        return wanted && partition_of(entry.key) != partition_of(*wanted);
    };
    const PartitionEntry best = *std::ranges::min_element(partitions, {}, [&](const PartitionEntry& entry) {
        return std::tuple(unwanted(entry), (entry.key & full_member) == 0,
                          partition_of(entry.key) != default_partition, entry.key);
    });
    if (unwanted(best))
        fail(TERN_ERR_SETTING, "TERN_VERBS_PKEY is {:#06x}, but the port has only {}", *wanted,
             listed(partitions));
    return best;
}

} // namespace tern::verbs
