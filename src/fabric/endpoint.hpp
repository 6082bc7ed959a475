// A reliable datagram endpoint: one Tern endpoint.
// endpoint.cpp sets it up, posting.cpp starts its operations, and completing.cpp ends them.
#pragma once

#include "fabric/address_vector.hpp"
#include "fabric/completion_queue.hpp"
#include "fabric/counter.hpp"
#include "fabric/info.hpp"
#include "fabric/operation.hpp"

#include <rdma/fi_endpoint.h>

#include <span>

namespace tern::fabric {

class Endpoint : public Resource<Endpoint, fid_ep> {
public:
    Endpoint(Domain& domain, const fi_info& info, void* context);
    ~Endpoint();

    int bind(fid_t object, std::uint64_t flags);
    int control(int command, void* argument);

    // Makes progress, and passes what has completed on to the queues and counters.
    void collect();

    // A descriptor that is readable once there is something to collect.
    int arm();

private:
    // libfabric's many ways to send and to receive, which come down to the few below.
    template <typename... Tag>
    struct Calls;

    // Where the completions of one direction go.
    struct Direction {
        bool enabled = false;
        std::uint64_t default_flags = 0;
        std::uint64_t forced_flags = FI_COMPLETION; // none under selective completion
        Use<CompletionQueue> queue;
        Use<Counter> counter;
    };

    struct Close {
        void operator()(tern_endpoint_t* endpoint) const;
    };

    using Payload = std::span<const std::byte>;
    using Buffer = std::span<std::byte>;

    // A send's tag and `options` are Tern's, and its `flags` are an Operation's.
    ssize_t send(Payload payload, fi_addr_t destination, std::uint64_t tag, std::uint64_t data,
                 std::uint64_t flags, void* context);
    Operation* start_send(Payload payload, int peer, std::uint64_t tag, std::uint64_t options,
                          std::uint64_t flags, void* context);
    ssize_t send_copy(Payload payload, int peer, std::uint64_t tag, std::uint64_t options,
                      std::uint64_t flags, void* context);

    ssize_t receive_tagged(Buffer buffer, fi_addr_t source, std::uint64_t tag, std::uint64_t ignore,
                           std::uint64_t flags, void* context);
    ssize_t receive_plain(Buffer buffer, fi_addr_t source, std::uint64_t flags, void* context);
    ssize_t receive_claimed(tern_message_t*& message, Buffer buffer, std::uint64_t flags, void* context);
    ssize_t peek(fi_addr_t source, std::uint64_t tag, std::uint64_t ignore, std::uint64_t flags,
                 void* context);
    ssize_t cancel(void* context);
    int source_peer(fi_addr_t source) const;
    Operation& spare_receive(Buffer buffer, std::uint64_t flags, void* context);
    tern_result_t post_plain(Operation& operation);
    void post_waiting();

    void finish(Operation& operation, const tern_status_t& status);
    void finish_part(Operation& operation, const tern_status_t& status);
    [[gnu::cold]] bool fails_by_loss(Operation& operation, const tern_status_t& status);
    [[gnu::cold]] bool has_closed(int peer);
    [[gnu::cold]] std::string explain_loss(int peer);
    void abandon(Operation& operation, tern_result_t result);
    void report_send(std::uint64_t flags, void* context, tern_result_t result);
    void report_receive(const Operation& operation, const tern_status_t& status, std::uint64_t release);
    Completion describe(const tern_status_t& status, std::uint64_t flags, void* context) const;

    template <typename Target>
    Target& require_sibling(Target& target) const;
    template <typename Target>
    void bind_to(Target& target, Use<Target> Direction::* binding, std::uint64_t flags);
    void enable();
    Direction& direction_in(std::uint64_t flags);
    int get_name(void* address, std::size_t* length);
    int get_option(int level, int name, void* value, std::size_t* length);
    int set_option(int level, int name, const void* value, std::size_t length);
    void install_transfer_tables();

    OperationPool operations_; // outlives tern_, which sends from the copies in it as it closes
    std::unique_ptr<tern_endpoint_t, Close> tern_;
    std::uint64_t capabilities_;
    PeerMap peers_;
    Direction sending_;
    Direction receiving_;
    Use<AddressVector> addresses_;

    std::size_t copied_bytes_ = 0;
    std::set<int> explained_losses_;

    // A multi-receive buffer takes one message at a time, and must get every plain message until it is full.
    // So the plain receives that follow it wait here, in order.
    Operation* filling_ = nullptr;
    std::deque<Operation*> waiting_;
    std::size_t least_free_space_ = 64;
};

inline Completion Endpoint::describe(const tern_status_t& status, std::uint64_t flags, void* context) const {
    return {.entry{.op_context = context,
                   .flags = (flags & kinds) | FI_RECV | (status.tag & data_bit ? FI_REMOTE_CQ_DATA : 0),
                   .len = status.length,
                   .data = status.data,
                   .tag = status.tag & user_tag_bits},
            .source = peers_.index_of(status.peer)};
}

inline void Endpoint::report_send(std::uint64_t flags, void* context, tern_result_t result) {
    if (sending_.counter) sending_.counter->count(result);
    if (flags & FI_COMPLETION || result != TERN_OK)
        sending_.queue->push({.entry{.op_context = context, .flags = flags & roles}, .result = result});
}

} // namespace tern::fabric
