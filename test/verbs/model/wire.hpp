// What the switches and the receiving adapter do with a packet.
#pragma once

#include "fabric.hpp"

#include <optional>
#include <vector>

namespace model {

struct Datagram {
    ibv_ah_attr address;
    std::uint32_t queue_pair;
    std::uint32_t queue_key;
    std::optional<__be32> immediate;
    std::vector<std::byte> payload;
};

// Subject to the fabric's loss, repetition and swapping.
void carry(const Pair& from, std::span<Datagram> datagrams);
ibv_wc_status write_remotely(Pair& from, const ibv_sge& target, std::span<const std::byte> bytes);
ibv_wc_status read_remotely(Pair& from, const ibv_sge& source, std::span<const ibv_sge> target);

// The first port for which `wanted(port)` holds, or null.
template <typename Predicate>
Port* find_port(Predicate wanted) {
    for (Host& host : conditions().hosts)
        for (Adapter& adapter : std::span(host.adapters).first(host.adapter_count))
            for (Port& port : adapter.ports)
                if (wanted(port)) return &port;
    return nullptr;
}

// Of any type, if none is given.
Port* port_with(const ibv_gid& gid, std::optional<ibv_gid_type> type = std::nullopt);

inline bool in_one_subnet(const Port& one, const Port& other) {
    return one.gids[0].gid.global.subnet_prefix == other.gids[0].gid.global.subnet_prefix;
}

} // namespace model
