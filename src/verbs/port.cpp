#include "verbs/port.hpp"

#include "verbs/queue_pair.hpp"

#include <algorithm>
#include <tuple>

namespace tern::verbs {

Port::Port(Context& context, const Candidate& candidate)
    : context_(context), name_(candidate.report.name), number_(candidate.port),
      interface_(candidate.interface), device_(made(ibv_open_device(candidate.device), "open the device")),
      domain_(made(ibv_alloc_pd(device()), "allocate a protection domain")), tables_(*candidate.tables),
      gid_(tables_.choose_gid(context.settings, interface_)),
      partition_(tables_.choose_partition(context.settings.verbs_pkey)),
      mtu_limit_(tables_.attributes.active_mtu) {
    succeed(ibv_query_device_ex(device(), nullptr, &abilities_), "query the device");
    never_block(device_->async_fd);
}

VerbsContact Port::contact(std::uint32_t queue_pair) const {
    const Traits traits{static_cast<std::uint8_t>(mtu()), gid_.fabric, offers_rc_, offers_ud_zcopy_,
                        tables_.attributes.lmc > 0};
    const std::uint16_t lid = is_ethernet(gid_.fabric) ? 0 : tables_.attributes.lid;
    return with_queue_pair({gid_.gid, lid, partition_.key, {}, std::bit_cast<std::uint8_t>(traits)},
                           queue_pair);
}

void Port::limit_mtu(std::size_t bytes) {
    while (mtu_limit_ > IBV_MTU_256 && bytes_in(mtu_limit_) > bytes)
        mtu_limit_ = static_cast<ibv_mtu>(mtu_limit_ - 1);
}

void Port::offer_bulk(bool rc, bool ud_zcopy) {
    offers_rc_ = rc;
    offers_ud_zcopy_ = ud_zcopy;
}

void Port::take_events() {
    bool changed = false;
    ibv_async_event event{};
    while (ibv_get_async_event(device(), &event) == 0) {
        switch (event.event_type) {
        case IBV_EVENT_QP_FATAL:
        case IBV_EVENT_QP_REQ_ERR:
        case IBV_EVENT_QP_ACCESS_ERR: QueuePair::of(*event.element.qp).mark_failed(); break;
        case IBV_EVENT_PORT_ACTIVE:
        case IBV_EVENT_PORT_ERR:
        case IBV_EVENT_LID_CHANGE:
        case IBV_EVENT_GID_CHANGE:
        case IBV_EVENT_PKEY_CHANGE:
        case IBV_EVENT_SM_CHANGE:
        case IBV_EVENT_CLIENT_REREGISTER: changed |= event.element.port_num == number_; break;
        case IBV_EVENT_CQ_ERR:
        case IBV_EVENT_DEVICE_FATAL:
            context_.log(LogLevel::error, "{} has failed for good: {}", name_,
                         ibv_event_type_str(event.event_type));
            dead_ = true;
            up_ = false;
            break;
        default: break;
        }
        context_.log(LogLevel::debug, "{}: {}", name_, ibv_event_type_str(event.event_type));
        ibv_ack_async_event(&event);
    }
    if (changed) refresh();
}

auto Port::address() const {
    return std::tuple(tables_.attributes.lid, tables_.attributes.lmc, mtu(), gid_, partition_);
}

void Port::refresh() {
    if (dead_) return;
    const bool was_up = up_;
    try {
        adopt(PortTables(*device_, number_));
        up_ = true;
        if (!was_up) context_.log(LogLevel::warn, "{} is up again", name_);
    } catch (const Error& error) {
        up_ = false;
        if (was_up) context_.log(LogLevel::warn, "{} is down: {}", name_, error.what());
    }
}

// Peers know the port by its GID and partition, so both are kept wherever in the tables they have moved.
void Port::adopt(PortTables tables) {
    if (!tables.active())
        fail(TERN_ERR_SYSTEM, "its state is {}", ibv_port_state_str(tables.attributes.state));

    const auto same_gid = std::ranges::find_if(tables.gids, [&](const GidEntry& entry) {
        return entry.gid == gid_.gid && entry.fabric == gid_.fabric;
    });
    const GidEntry gid =
        same_gid != tables.gids.end() ? *same_gid : tables.choose_gid(context_.settings, interface_);
    // While an interface has no address, only its link-local GID is left, which no peer could use.
    if (is_ethernet(gid.fabric) && (gid.fabric != gid_.fabric || is_ipv4(gid.gid) != is_ipv4(gid_.gid) ||
                                    is_link_local(gid.gid) != is_link_local(gid_.gid)))
        fail(TERN_ERR_SYSTEM, "it has lost the address {}", describe(gid_.gid));

    const PartitionEntry partition = tables.choose_partition(partition_.key);

    const auto before = address();
    tables_ = std::move(tables);
    gid_ = gid;
    partition_ = partition;
    if (address() == before) return;
    ++epoch_;
    context_.log(LogLevel::info, "{} now has LID {}, {} and partition key {:#06x}", name_,
                 tables_.attributes.lid, describe(gid_), partition_.key);
}

} // namespace tern::verbs
