#include "verbs/resolver.hpp"

#include "base/signals_blocked.hpp"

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
    checked(rdma_create_id(channel_.get(), &id, nullptr, RDMA_PS_UDP), "ask for a path record");
    Owned<rdma_cm_id, rdma_destroy_id> question(id);

    SocketAddress source = socket_address(port_, port_.gid().gid);
    SocketAddress destination = socket_address(port_, path.peer.gid);
    checked(rdma_resolve_addr(id, &source.any, &destination.any, timeout_ms), "ask for a path record");
    id->context = &questions_.emplace_back(Question{&path, std::move(question)});
}

void Resolver::disown_questions() {
    for (Question& question : questions_) question.path = nullptr;
}

std::optional<Resolver::Answer> Resolver::next_answer() {
    if (routing_.valid()) {
        if (routing_.wait_for(0s) == std::future_status::timeout) return std::nullopt;
        refused_ = routing_.get();
    }
    if (!refused_.empty()) {
        const Question& question = *refused_.back();
        refused_.pop_back();
        return conclude(question, RDMA_CM_EVENT_ROUTE_ERROR);
    }
    rdma_cm_event* event = nullptr;
    while (rdma_get_cm_event(channel_.get(), &event) == 0) {
        Question& question = *static_cast<Question*>(event->id->context);
        const rdma_cm_event_type type = event->event;
        question.error = -event->status;
        rdma_ack_cm_event(event);
        if (type != RDMA_CM_EVENT_ADDR_RESOLVED) return conclude(question, type);
        addressed_.push_back(&question);
    }
    if (!addressed_.empty()) start_routing();
    return std::nullopt;
}

// rdma_resolve_route first waits for an answer from ibacm, where that runs. If no thread can be had, the
// calls are made when their result is wanted.
void Resolver::start_routing() {
    const SignalsBlocked blocked;
    routing_ = std::async([questions = std::exchange(addressed_, {})] {
        std::vector<Question*> refused;
        for (Question* question : questions) {
            if (rdma_resolve_route(question->id.get(), timeout_ms) == 0) continue;
            question->error = errno;
            refused.push_back(question);
        }
        return refused;
    });
}

Resolver::Answer Resolver::conclude(const Question& question, rdma_cm_event_type event) {
    Answer answer{question.path};
    const rdma_route& route = question.id->route;
    if (event == RDMA_CM_EVENT_ROUTE_RESOLVED)
        answer.records.assign(route.path_rec, route.path_rec + route.num_paths);
    if (answer.records.empty())
        answer.trouble = fmt::format("the fabric gave no path record ({}: {})", rdma_event_str(event),
                                     std::generic_category().message(question.error));
    // The removal of a device ends a question at any stage.
    std::erase(addressed_, &question);
    questions_.remove_if([&](const Question& other) { return &other == &question; });
    return answer;
}

} // namespace tern::verbs
