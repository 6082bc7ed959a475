#include "wire.hpp"

#include <algorithm>
#include <cstring>
#include <map>
#include <utility>

namespace model {
namespace {

constexpr std::size_t route_header_size = 40;

struct Lingering {
    ibv_sge target;
    std::vector<std::byte> bytes;
};

// By the queue pair that wrote them.
std::map<const Pair*, std::vector<Lingering>>& lingering_writes() {
    static std::map<const Pair*, std::vector<Lingering>> writes;
    return writes;
}

std::size_t bytes_in(ibv_mtu mtu) { return std::size_t{128} << mtu; }

Port* port_addressed(const Port& from, const ibv_ah_attr& address) {
    if (from.lid == 0) {
        const GidSlot& source = from.gids.at(address.grh.sgid_index);
        // Ports lie behind routers, as far as anyone knows.
        const bool dies = source.type == IBV_GID_TYPE_ROCE_V2 && address.grh.hop_limit <= 1;
        return dies || source.gid.global.interface_id == 0 ? nullptr
                                                           : port_with(address.grh.dgid, source.type);
    }
    if (address.dlid == conditions().unrouted_lid) return nullptr;
    if (address.dlid == router_lid)
        return address.is_global != 0 && address.grh.hop_limit > 1 ? port_with(address.grh.dgid) : nullptr;
    Port* to = find_port([&](const Port& port) {
        return in_one_subnet(from, port) && port.lid >> port.lmc == address.dlid >> port.lmc;
    });
    if (to == nullptr) return nullptr;
    const bool admitted =
        address.is_global != 0 ? port_with(address.grh.dgid) == to : !to->needs_route_header;
    return admitted ? to : nullptr;
}

// The queue pair that a packet reaches, or null if it is dropped on the way.
Pair* reach(const Pair& from, const ibv_ah_attr& address, std::uint32_t number, std::size_t size) {
    const Port& source = port_of(from);
    const Port* port = port_addressed(source, address);
    if (port == nullptr || !port->active || !source.active || port->unplugged || source.unplugged)
        return nullptr;
    if (size > bytes_in(std::min(port->mtu, conditions().switch_mtu))) return nullptr;
    if (number - first_queue_pair >= fabric().pairs.size()) return nullptr;

    Pair& to = fabric().pairs.at(number - first_queue_pair);
    const ibv_qp_state state = to.attributes.qp_state;
    if (!to.used || to.type != from.type ||
        (state != IBV_QPS_RTR && state != IBV_QPS_RTS && state != IBV_QPS_SQE) || &port_of(to) != port)
        return nullptr;
    const unsigned sent = source.partition_keys.at(from.attributes.pkey_index);
    const unsigned held = port->partition_keys.at(to.attributes.pkey_index);
    const bool admitted =
        (sent & 0x7fffU) != 0 && ((sent ^ held) & 0x7fffU) == 0 && ((sent | held) & 0x8000U) != 0;
    return admitted ? &to : nullptr;
}

void count_arrival(Port& port, std::size_t bytes) {
    port.bytes_received += bytes;
    if (port.goes_down_at == 0 || port.bytes_received < port.goes_down_at) return;
    port.goes_down_at = 0;
    port.active = false;
    raise_on_port(port, IBV_EVENT_PORT_ERR);
}

ibv_wc_status scatter(const Pair& to, const Segments& segments, const Datagram& datagram) {
    std::size_t room = 0;
    for (const ibv_sge& segment : segments.all()) {
        room += segment.length;
        if (key_for(to, segment, IBV_ACCESS_LOCAL_WRITE) != nullptr) continue;
        violation(EACCES, "a receive lies outside its region, or the region is not writable");
        return IBV_WC_LOC_PROT_ERR;
    }
    if (route_header_size + datagram.payload.size() > room) return IBV_WC_LOC_LEN_ERR;
    std::vector<std::byte> packet(route_header_size + datagram.payload.size(), std::byte{0xa5});
    std::ranges::copy(datagram.payload, packet.begin() + route_header_size);
    write_memory(to.opening, segments.all(), packet);
    return IBV_WC_SUCCESS;
}

void deliver(const Pair& from, const Datagram& datagram) {
    if (Port* port = port_addressed(port_of(from), datagram.address);
        port != nullptr && port->next_lid != 0) {
        port->lid = std::exchange(port->next_lid, 0);
        raise_on_port(*port, IBV_EVENT_LID_CHANGE);
    }
    Pair* to = reach(from, datagram.address, datagram.queue_pair, datagram.payload.size());
    if (to == nullptr || to->attributes.qkey != datagram.queue_key ||
        to->receives_taken == to->receives_posted)
        return;

    const Receive& receive = to->receives.at(to->receives_taken++ % to->attributes.cap.max_recv_wr);
    ibv_wc work{.wr_id = receive.id,
                .status = scatter(*to, receive.segments, datagram),
                .opcode = IBV_WC_RECV,
                .byte_len = static_cast<std::uint32_t>(route_header_size + datagram.payload.size()),
                .qp_num = number_of(*to),
                .src_qp = number_of(from),
                .wc_flags = (datagram.address.is_global != 0 ? unsigned{IBV_WC_GRH} : 0U) |
                            (datagram.immediate ? unsigned{IBV_WC_WITH_IMM} : 0U)};
    work.imm_data = datagram.immediate.value_or(0);
    complete(to->receive_completions, {work, to->life});
    if (work.status != IBV_WC_SUCCESS) enter_error_state(*to);
    count_arrival(port_of(*to), datagram.payload.size());
}

// The other end, if the two agree on everything and packets pass both ways.
Pair* partner_of(const Pair& from, ibv_ah_attr ibv_qp_attr::* path) {
    const ibv_qp_attr& ours = from.attributes;
    Pair* to = reach(from, ours.*path, ours.dest_qp_num, bytes_in(ours.path_mtu));
    if (to == nullptr) return nullptr;
    const ibv_qp_attr& theirs = to->attributes;
    if (path == &ibv_qp_attr::alt_ah_attr && theirs.path_mig_state != IBV_MIG_REARM) return nullptr;
    const bool agreed = theirs.rq_psn == ours.sq_psn && theirs.path_mtu == ours.path_mtu &&
                        reach(*to, theirs.*path, theirs.dest_qp_num, 0) == &from;
    return agreed ? to : nullptr;
}

Pair* migrate(Pair& from) {
    if (from.attributes.path_mig_state != IBV_MIG_REARM) return nullptr;
    Pair* to = partner_of(from, &ibv_qp_attr::alt_ah_attr);
    if (to == nullptr) return nullptr;
    for (Pair* end : {&from, to}) {
        end->attributes.ah_attr = end->attributes.alt_ah_attr;
        end->attributes.path_mig_state = IBV_MIG_MIGRATED;
        raise_on_pair(*end, IBV_EVENT_PATH_MIG);
    }
    ++conditions().migrations;
    return to;
}

// The other end, if it allows this access to its memory; or else why not.
std::pair<Pair*, ibv_wc_status> admit(Pair& from, const ibv_sge& memory, unsigned access) {
    Pair* to = partner_of(from, &ibv_qp_attr::ah_attr);
    if (to == nullptr) to = migrate(from);
    if (to == nullptr) return {nullptr, IBV_WC_RETRY_EXC_ERR};
    if ((to->attributes.qp_access_flags & access) != 0 && key_for(*to, memory, access) != nullptr)
        return {to, IBV_WC_SUCCESS};
    enter_error_state(*to);
    raise_on_pair(*to, IBV_EVENT_QP_ACCESS_ERR);
    violation(EACCES, "an RDMA operation has no right to its target");
    return {nullptr, IBV_WC_REM_ACCESS_ERR};
}

} // namespace

Port* port_with(const ibv_gid& gid, std::optional<ibv_gid_type> type) {
    return find_port([&](const Port& port) {
        return std::ranges::any_of(port.gids, [&](const GidSlot& slot) {
            return std::memcmp(&slot.gid, &gid, sizeof gid) == 0 && slot.type == type.value_or(slot.type);
        });
    });
}

void carry(const Pair& from, std::span<Datagram> datagrams) {
    for (std::size_t i = 0; i < datagrams.size(); ++i) {
        if (i + 1 < datagrams.size() && happens(conditions().swap_percent))
            std::swap(datagrams[i], datagrams[i + 1]);
        if (happens(conditions().loss_percent)) continue;
        deliver(from, datagrams[i]);
        if (happens(conditions().repeat_percent)) deliver(from, datagrams[i]);
    }
}

ibv_wc_status write_remotely(Pair& from, const ibv_sge& target, std::span<const std::byte> bytes) {
    const auto [to, status] = admit(from, target, IBV_ACCESS_REMOTE_WRITE);
    if (to == nullptr) return status;

    // No order is promised, so the middle lands last. A port that goes down on the way leaves it out.
    Port& port = port_of(*to);
    count_arrival(port, bytes.size());
    const auto place = [&, opening = to->opening](std::size_t start, std::size_t end) {
        const ibv_sge part{target.addr + start, static_cast<std::uint32_t>(end - start)};
        return start == end || write_memory(opening, {&part, 1}, bytes.subspan(start, end - start));
    };
    const std::size_t third = bytes.size() / 3;
    if (conditions().writes_linger) {
        lingering_writes()[&from].push_back({target, {bytes.begin(), bytes.end()}});
        return IBV_WC_SUCCESS;
    }
    const bool placed =
        place(2 * third, bytes.size()) && place(0, third) && port.active && place(third, 2 * third);
    return placed ? IBV_WC_SUCCESS : IBV_WC_RETRY_EXC_ERR;
}

ibv_wc_status read_remotely(Pair& from, const ibv_sge& source, std::span<const ibv_sge> target) {
    const auto [to, status] = admit(from, source, IBV_ACCESS_REMOTE_READ);
    if (to == nullptr) return status;
    if (from.attributes.max_rd_atomic == 0 ||
        from.attributes.max_rd_atomic > to->attributes.max_dest_rd_atomic) {
        violation(EINVAL, "the two ends have not agreed on reads in flight");
        return IBV_WC_REM_INV_REQ_ERR;
    }
    if (conditions().writes_linger)
        for (const Lingering& write : std::exchange(lingering_writes()[&from], {}))
            write_memory(to->opening, {&write.target, 1}, write.bytes);
    std::vector<std::byte> bytes(source.length);
    if (!read_memory(to->opening, source, bytes)) return IBV_WC_RETRY_EXC_ERR;
    Port& port = port_of(from);
    count_arrival(port, bytes.size());
    if (!port.active) bytes.resize(bytes.size() / 2);
    write_memory(from.opening, target, bytes);
    return port.active ? IBV_WC_SUCCESS : IBV_WC_RETRY_EXC_ERR;
}

} // namespace model
