#include "verbs/resolver.hpp"

#include <infiniband/ib.h>

#include <cstring>

namespace tern::verbs {
namespace {

constexpr int timeout_ms = 5000;

union SocketAddress {
    sockaddr any;
    sockaddr_in ipv4;
    sockaddr_in6 ipv6;
    sockaddr_ib infiniband;
};

// InfiniBand takes GIDs as they are, and so needs no IPoIB. On RoCE a GID is an IP address.
SocketAddress socket_address(const Port& port, const Gid& gid) {
    SocketAddress address{.infiniband = {}};
    if (!is_ethernet(port.gid().fabric)) {
        address.infiniband = {.sib_family = AF_IB,
                              .sib_pkey = htobe16(port.partition().key),
                              .sib_addr = std::bit_cast<ib_addr>(gid),
                              .sib_sid = htobe64(RDMA_IB_IP_PS_UDP),
                              .sib_sid_mask = htobe64(RDMA_IB_IP_PS_MASK)};
    } else if (is_ipv4(gid)) {
        address.ipv4 = {.sin_family = AF_INET};
        std::memcpy(&address.ipv4.sin_addr, &gid[gid.size() - sizeof(in_addr)], sizeof(in_addr));
    } else {
        address.ipv6 = {.sin6_family = AF_INET6,
                        .sin6_addr = std::bit_cast<in6_addr>(gid),
                        .sin6_scope_id = is_link_local(gid) ? port.gid().interface : 0};
    }
    return address;
}

} // namespace

Resolver::Resolver(const Port& port)
    : port_(port), channel_(made(rdma_create_event_channel(), "open librdmacm (is rdma_ucm loaded?)")) {
    never_block(channel_->fd);
}

void Resolver::ask(Path& path) {
    rdma_cm_id* id = nullptr;
    checked(rdma_create_id(channel_.get(), &id, &path, RDMA_PS_UDP), "ask for a path record");
    Owned<rdma_cm_id, rdma_destroy_id> question(id);

    SocketAddress source = socket_address(port_, port_.gid().gid);
    SocketAddress destination = socket_address(port_, path.peer.gid);
    checked(rdma_resolve_addr(id, &source.any, &destination.any, timeout_ms), "ask for a path record");
    questions_[&path] = std::move(question);
}

std::optional<Resolver::Answer> Resolver::next_answer() {
    rdma_cm_event* event = nullptr;
    while (rdma_get_cm_event(channel_.get(), &event) == 0) {
        rdma_cm_id& id = *event->id;
        const rdma_cm_event_type type = event->event;
        int error = -event->status;
        rdma_ack_cm_event(event);

        if (type == RDMA_CM_EVENT_ADDR_RESOLVED) {
            if (rdma_resolve_route(&id, timeout_ms) == 0) continue;
            error = errno;
        }
        Answer answer{static_cast<Path*>(id.context)};
        if (type == RDMA_CM_EVENT_ROUTE_RESOLVED)
            answer.records.assign(id.route.path_rec, id.route.path_rec + id.route.num_paths);
        if (answer.records.empty())
            answer.trouble = fmt::format("the fabric gave no path record ({}: {})", rdma_event_str(type),
                                         std::generic_category().message(error));
        questions_.erase(answer.path);
        return answer;
    }
    return std::nullopt;
}

} // namespace tern::verbs
