// Which of a port's GIDs and partition keys to use.
#pragma once

#include "base/settings.hpp"
#include "verbs/contact.hpp"

namespace tern::verbs {

struct GidEntry {
    Gid gid;
    std::uint32_t index;
    Fabric fabric;
    unsigned interface; // the index of its network interface; 0 for none

    bool operator==(const GidEntry&) const = default;
};

struct PartitionEntry {
    std::uint16_t key;
    std::uint16_t index;

    bool operator==(const PartitionEntry&) const = default;
};

// A port's attributes and its tables, less their holes, at one moment.
struct PortTables {
    PortTables(ibv_context& device, std::uint8_t port);

    // These throw Error if nothing fits; for a wrong setting it lists what would.
    [[nodiscard]] GidEntry choose_gid(const Settings& settings, unsigned interface) const;
    [[nodiscard]] PartitionEntry choose_partition(Optional<Count> wanted) const;

    [[nodiscard]] bool active() const { return attributes.state == IBV_PORT_ACTIVE; }

    ibv_port_attr attributes{};
    std::vector<GidEntry> gids;
    std::vector<PartitionEntry> partitions;
};

std::string describe(const GidEntry& entry);

} // namespace tern::verbs
