// The hosts of a new fabric. Whatever may differ between hosts does.
#include "fabric.hpp"

#include <endian.h>

namespace model {
namespace {

ibv_gid link_local_gid(std::uint64_t port_id) {
    ibv_gid gid{};
    gid.global = {htobe64(0xfe80ULL << 48), htobe64(0x0002c90300000000ULL + port_id)};
    return gid;
}

Port make_port(Profile profile, unsigned host, unsigned rail) {
    const unsigned id = 4 * host + rail + 1;
    Port port{.active = true, .mtu = IBV_MTU_4096, .speed = 32, .partition_keys = {0xffff}};
    port.gids[0] = {link_local_gid(id), IBV_GID_TYPE_IB};
    if (profile == Profile::infiniband) {
        port.lid = static_cast<std::uint16_t>(2 * id);
        port.lmc = 1;
        port.partition_keys = {0x7fff};
        port.partition_keys.at(1 + host % 3) = 0x8005;
    } else if (profile == Profile::roce) {
        const ibv_gid address =
            ipv4_gid(static_cast<std::uint8_t>(rail), static_cast<std::uint8_t>(host + 1));
        port.mtu = IBV_MTU_1024;
        port.gids[0].type = IBV_GID_TYPE_ROCE_V1;
        port.gids[1] = {link_local_gid(id), IBV_GID_TYPE_ROCE_V2};
        port.gids.at(3 + host) = {address, IBV_GID_TYPE_ROCE_V1};
        port.gids.at(4 + host) = {address, IBV_GID_TYPE_ROCE_V2};
    }
    return port;
}

} // namespace

ibv_gid ipv4_gid(std::uint8_t subnet, std::uint8_t host) {
    return {{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff, 198, 18, subnet, host}};
}

void build_hosts(Conditions& conditions, Profile profile) {
    conditions = {.switch_mtu = IBV_MTU_4096};
    for (unsigned number = 0; number < conditions.hosts.size(); ++number) {
        Host& host = conditions.hosts[number];
        host.adapter_count = 1;
        host.locked_limit = SIZE_MAX;
        for (unsigned index = 0; index < host.adapters.size(); ++index)
            host.adapters[index] = {
                profile,
                false,
                1 << 16,
                1U << 30,
                {make_port(profile, number, 2 * index), make_port(profile, number, 2 * index + 1)}};
    }
}

} // namespace model
