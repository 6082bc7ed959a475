// As much of librdmacm as it takes to get a path record.
#include "objects.hpp"
#include "wire.hpp"

#include <fcntl.h>
#include <infiniband/ib.h>
#include <rdma/rdma_cma.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <cstring>

namespace model {
namespace {

struct EventChannel : rdma_event_channel {
    std::deque<rdma_cm_event> events;
    unsigned ids = 0;
};

struct Id : rdma_cm_id {
    const Port* source = nullptr;
    const Port* destination = nullptr;
    std::array<ibv_sa_path_rec, 2> records{};
    unsigned unacknowledged_events = 0;

    [[nodiscard]] EventChannel& events() const { return *static_cast<EventChannel*>(channel); }
    void report(rdma_cm_event_type type, int status = 0) {
        events().events.push_back({this, nullptr, type, status});
    }
};

ibv_gid gid_in(const sockaddr* address) {
    if (address->sa_family == AF_IB)
        return std::bit_cast<ibv_gid>(reinterpret_cast<const sockaddr_ib*>(address)->sib_addr);
    if (address->sa_family == AF_INET6)
        return std::bit_cast<ibv_gid>(reinterpret_cast<const sockaddr_in6*>(address)->sin6_addr);
    ibv_gid gid = ipv4_gid(0, 0);
    std::memcpy(&gid.raw[12], &reinterpret_cast<const sockaddr_in*>(address)->sin_addr, sizeof(in_addr));
    return gid;
}

int misuse(const char* what) {
    violation(EINVAL, what);
    return -1;
}

} // namespace
} // namespace model

using namespace model;

MODEL_EXPORT rdma_event_channel* rdma_create_event_channel() { return new EventChannel{{open_event_pipe()}}; }

MODEL_EXPORT void rdma_destroy_event_channel(rdma_event_channel* handle) {
    const Lock lock;
    auto* channel = static_cast<EventChannel*>(handle);
    if (channel->ids != 0) misuse("an event channel was destroyed before its ids");
    ::close(channel->fd);
    delete channel;
}

MODEL_EXPORT int rdma_create_id(rdma_event_channel* channel, rdma_cm_id** result, void* tag,
                                rdma_port_space /*space*/) {
    const Lock lock;
    if (channel == nullptr) return misuse("an id with no channel would block");
    auto* id = new Id{{.channel = channel, .context = tag}};
    ++id->events().ids;
    *result = id;
    return 0;
}

MODEL_EXPORT int rdma_destroy_id(rdma_cm_id* handle) {
    const Lock lock;
    auto* id = static_cast<Id*>(handle);
    if (id->unacknowledged_events != 0) return misuse("an event was never acknowledged");
    std::erase_if(id->events().events, [&](const rdma_cm_event& event) { return event.id == id; });
    --id->events().ids;
    delete id;
    return 0;
}

MODEL_EXPORT int rdma_resolve_addr(rdma_cm_id* handle, sockaddr* source, sockaddr* destination,
                                   int /*timeout*/) {
    const Lock lock;
    Id& id = *static_cast<Id*>(handle);
    ibv_sa_path_rec& record = id.records[0];
    record.sgid = gid_in(source);
    record.dgid = gid_in(destination);
    id.source = port_with(record.sgid);
    id.destination = port_with(record.dgid);
    // These hosts run no IPoIB.
    if (id.source == nullptr || (id.source->lid != 0 && source->sa_family != AF_IB))
        return misuse("no such source address");
    record.pkey = source->sa_family == AF_IB ? reinterpret_cast<sockaddr_ib*>(source)->sib_pkey : 0xffff;
    if (id.destination != nullptr)
        id.report(RDMA_CM_EVENT_ADDR_RESOLVED);
    else
        id.report(RDMA_CM_EVENT_ADDR_ERROR, -EHOSTUNREACH);
    return 0;
}

MODEL_EXPORT int rdma_resolve_route(rdma_cm_id* handle, int /*timeout*/) {
    ++std::atomic_ref(conditions().path_queries);
    while (std::atomic_ref(conditions().cache_asleep)) ::usleep(100);
    const Lock lock;
    Id& id = *static_cast<Id*>(handle);
    if (id.destination == nullptr) return misuse("a route was asked for before its address was resolved");
    const Port& from = *id.source;
    const Port& to = *id.destination;
    if (!from.active || !to.active) {
        id.report(RDMA_CM_EVENT_ROUTE_ERROR, -ETIMEDOUT);
        return 0;
    }
    const bool routed = from.lid == 0 || !in_one_subnet(from, to);
    // The administrator prefers each port's second LID, so a program that ignores the path bits shows.
    const bool several = !routed && from.lmc > 0 && to.lmc > 0;
    auto& [primary, alternate] = id.records;
    primary.slid = htobe16(from.lid | (several ? 1 : 0));
    primary.dlid = htobe16(routed && from.lid != 0 ? router_lid : to.lid | (several ? 1 : 0));
    primary.flow_label = htobe32(0x12345);
    primary.hop_limit = routed ? 64 : 0;
    primary.traffic_class = 40;
    primary.sl = path_service_level;
    primary.mtu = static_cast<std::uint8_t>(std::min({from.mtu, to.mtu, conditions().switch_mtu}));
    primary.rate = IBV_RATE_56_GBPS;
    primary.packet_life_time = path_lifetime;
    alternate = primary;
    alternate.slid = htobe16(from.lid);
    alternate.dlid = htobe16(to.lid);
    id.route.path_rec = id.records.data();
    id.route.num_paths = several && !conditions().single_records ? 2 : 1;
    id.report(RDMA_CM_EVENT_ROUTE_RESOLVED);
    return 0;
}

MODEL_EXPORT int rdma_get_cm_event(rdma_event_channel* handle, rdma_cm_event** result) {
    const Lock lock;
    std::deque<rdma_cm_event>& events = static_cast<EventChannel*>(handle)->events;
    if (events.empty() || conditions().administrator_asleep) {
        if ((::fcntl(handle->fd, F_GETFL) & O_NONBLOCK) == 0)
            return misuse("waiting for an event would block");
        errno = EAGAIN;
        return -1;
    }
    *result = new rdma_cm_event(events.front());
    events.pop_front();
    ++static_cast<Id*>((*result)->id)->unacknowledged_events;
    return 0;
}

MODEL_EXPORT int rdma_ack_cm_event(rdma_cm_event* event) {
    const Lock lock;
    --static_cast<Id*>(event->id)->unacknowledged_events;
    delete event;
    return 0;
}
