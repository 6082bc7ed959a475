// From libfabric's calls to Tern's requests.
#include "fabric/endpoint.hpp"

#include <rdma/fi_tagged.h>

#include <algorithm>

namespace tern::fabric {
namespace {

constexpr std::uint64_t probing = FI_PEEK | FI_CLAIM | FI_DISCARD;
constexpr std::uint64_t never_offered = FI_FENCE | FI_TRIGGER | FI_COMMIT_COMPLETE | FI_MULTICAST;

// Injected messages that wait for their receiver may hold this much, counting what it takes to track each.
// MPICH retries a refused MPI_Isend until it is taken, so a small bound would deadlock correct programs.
constexpr std::size_t copied_bytes_limit = 64 << 20;

std::uint64_t checked_tag(std::uint64_t tag) {
    if (tag & ~user_tag_bits) [[unlikely]]
        refuse(FI_EINVAL, "the tag {:#x} has more than 62 bits", tag);
    return tag;
}

std::uint64_t mask_for(std::uint64_t ignore) { return plain_bit | (user_tag_bits & ~ignore); }

std::uint64_t checked_flags(std::uint64_t flags, std::uint64_t refused) {
    if (flags & (refused | never_offered)) [[unlikely]]
        refuse(FI_EBADFLAGS, "this call does not take the flags {:#x}", flags & (refused | never_offered));
    return flags & ~roles;
}

std::span<std::byte> buffer_at(void* start, std::size_t length) {
    return {static_cast<std::byte*>(start), length};
}

std::span<const std::byte> payload_at(const void* start, std::size_t length) {
    return {static_cast<const std::byte*>(start), length};
}

std::span<std::byte> only_buffer(const iovec* vector, std::size_t count) {
    if (count > 1) [[unlikely]]
        refuse(FI_EINVAL, "a message is one buffer, not {}", count);
    return count == 0 ? std::span<std::byte>() : buffer_at(vector->iov_base, vector->iov_len);
}

std::uint64_t completion_level(std::uint64_t flags) {
    if (flags & FI_MATCH_COMPLETE) return TERN_SEND_SYNC;
    return flags & (FI_TRANSMIT_COMPLETE | FI_DELIVERY_COMPLETE) ? TERN_SEND_CONFIRM : 0;
}

// Between a peek that claims a message and the call that receives it, its handle is in the context.
tern_message_t*& claim_in(void* context) {
    if (context == nullptr) refuse(FI_EINVAL, "FI_CLAIM needs a struct fi_context");
    return *reinterpret_cast<tern_message_t**>(&static_cast<fi_context*>(context)->internal[0]);
}

[[noreturn]] void refuse_disabled() {
    refuse(FI_EOPBADSTATE, "the endpoint is not enabled, or was not opened for this direction");
}

} // namespace

// ---- Sending ----

[[gnu::always_inline]] inline ssize_t Endpoint::send(Payload payload, fi_addr_t destination,
                                                     std::uint64_t tag, std::uint64_t data,
                                                     std::uint64_t flags, void* context) {
    if (!sending_.enabled) [[unlikely]]
        refuse_disabled();
    const int peer = peers_.peer_at(destination);
    const std::uint64_t level = completion_level(flags);
    const std::uint64_t options = level | TERN_SEND_DATA(flags & FI_REMOTE_CQ_DATA ? data : 0);
    if (flags & FI_REMOTE_CQ_DATA) tag |= data_bit;

    if (flags & FI_INJECT) {
        if (payload.size() > inject_limit) [[unlikely]]
            refuse(FI_EMSGSIZE, "{} bytes are too many to inject: the limit is {}", payload.size(),
                   inject_limit);
        if (level != 0 || check(tern_isend(tern_.get(), payload.data(), payload.size(), peer, tag,
                                           options | TERN_SEND_TRY, nullptr, nullptr)) == TERN_PENDING)
            [[unlikely]]
            return send_copy(payload, peer, tag, options, flags, context);
    } else if (start_send(payload, peer, tag, options, flags, context)) {
        return 0;
    }
    report_send(flags, context, TERN_OK);
    return 0;
}

// Gives the operation, unless the send is already complete.
inline Operation* Endpoint::start_send(Payload payload, int peer, std::uint64_t tag, std::uint64_t options,
                                       std::uint64_t flags, void* context) {
    Operation& operation = operations_.spare();
    check(tern_isend(tern_.get(), payload.data(), payload.size(), peer, tag, options | TERN_SEND_ELIDE,
                     &operation, &operation.request));
    if (operation.request == nullptr) return nullptr;
    operations_.take();
    operation.context = context;
    operation.flags = flags;
    return &operation;
}

ssize_t Endpoint::send_copy(Payload payload, int peer, std::uint64_t tag, std::uint64_t options,
                            std::uint64_t flags, void* context) {
    collect(); // a program that only injects has no other reason to let earlier copies go
    if (copied_bytes_ >= copied_bytes_limit) return -FI_EAGAIN;
    auto copy = std::make_unique_for_overwrite<std::byte[]>(payload.size());
    std::ranges::copy(payload, copy.get());
    if (Operation* operation = start_send({copy.get(), payload.size()}, peer, tag, options, flags, context)) {
        operation->copy = std::move(copy);
        operation->length = payload.size();
        copied_bytes_ += payload.size() + bytes_to_track_a_copy;
    } else {
        report_send(flags, context, TERN_OK);
    }
    return 0;
}

// ---- Receiving ----

inline int Endpoint::source_peer(fi_addr_t source) const {
    if (!receiving_.enabled) [[unlikely]]
        refuse_disabled();
    const bool directed = source != FI_ADDR_UNSPEC && capabilities_ & FI_DIRECTED_RECV;
    return directed ? peers_.peer_at(source) : TERN_ANY_SOURCE;
}

inline Operation& Endpoint::spare_receive(Buffer buffer, std::uint64_t flags, void* context) {
    Operation& operation = operations_.spare();
    operation.context = context;
    operation.flags = flags | receiving_.forced_flags | FI_RECV;
    operation.buffer = buffer.data();
    operation.length = buffer.size();
    return operation;
}

inline ssize_t Endpoint::receive_tagged(Buffer buffer, fi_addr_t source, std::uint64_t tag,
                                        std::uint64_t ignore, std::uint64_t flags, void* context) {
    const int peer = source_peer(source);
    Operation& operation = spare_receive(buffer, flags | FI_TAGGED, context);
    check(tern_irecv(tern_.get(), buffer.data(), buffer.size(), peer, checked_tag(tag & ~ignore),
                     mask_for(ignore), &operation, &operation.request));
    operations_.take();
    return 0;
}

ssize_t Endpoint::receive_plain(Buffer buffer, fi_addr_t source, std::uint64_t flags, void* context) {
    const int peer = source_peer(source);
    if (flags & FI_MULTI_RECV && peer != TERN_ANY_SOURCE)
        refuse(FI_EINVAL, "a multi-receive buffer takes messages from any source: give FI_ADDR_UNSPEC");
    Operation& operation = spare_receive(buffer, flags | FI_MSG, context);
    operation.source = peer;
    if (filling_)
        waiting_.push_back(&operation);
    else
        check(post_plain(operation));
    operations_.take();
    return 0;
}

tern_result_t Endpoint::post_plain(Operation& operation) {
    const tern_result_t result = tern_irecv(tern_.get(), operation.buffer, operation.length, operation.source,
                                            plain_bit, plain_bit, &operation, &operation.request);
    if (result == TERN_OK && operation.flags & FI_MULTI_RECV) filling_ = &operation;
    return result;
}

void Endpoint::post_waiting() {
    for (filling_ = nullptr; !filling_ && !waiting_.empty(); waiting_.pop_front()) {
        Operation& operation = *waiting_.front();
        if (const tern_result_t result = post_plain(operation); result != TERN_OK) abandon(operation, result);
    }
}

ssize_t Endpoint::peek(fi_addr_t source, std::uint64_t tag, std::uint64_t ignore, std::uint64_t flags,
                       void* context) {
    const int peer = source_peer(source);
    const std::uint64_t wanted = checked_tag(tag & ~ignore);
    tern_message_t* discarded = nullptr;
    tern_status_t status;
    tern_result_t found = TERN_PENDING;
    if (flags & (FI_CLAIM | FI_DISCARD)) {
        tern_message_t*& message = flags & FI_DISCARD ? discarded : claim_in(context);
        found = tern_improbe(tern_.get(), peer, wanted, mask_for(ignore), &message, &status);
    } else {
        found = tern_iprobe(tern_.get(), peer, wanted, mask_for(ignore), &status);
    }
    if (found != TERN_ERR_PEER_LOST)
        check(found);
    else if (has_closed(peer))
        found = TERN_PENDING;
    else
        receiving_.queue->explain_next_loss(explain_loss(peer));

    // A peek exists only for its completion, so it has one even under selective completion.
    if (discarded) return receive_claimed(discarded, {}, flags | FI_COMPLETION, context);
    if (found == TERN_OK)
        receiving_.queue->push(describe(status, FI_TAGGED, context));
    else
        receiving_.queue->push(
            {.entry{.op_context = context, .flags = FI_TAGGED | FI_RECV, .tag = tag}, .result = found});
    return 0;
}

ssize_t Endpoint::receive_claimed(tern_message_t*& message, Buffer buffer, std::uint64_t flags,
                                  void* context) {
    if (!receiving_.enabled) refuse_disabled();
    Operation& operation = spare_receive(buffer, flags | FI_TAGGED, context);
    check(tern_imrecv(tern_.get(), buffer.data(), buffer.size(), &message, &operation, &operation.request));
    operations_.take();
    return 0;
}

// ---- libfabric's calls ----

// A plain call is a tagged one without the tag, so `Tag` is either std::uint64_t or nothing.
template <typename... Tag>
struct Endpoint::Calls {
    static constexpr bool is_tagged = sizeof...(Tag) != 0;
    static constexpr std::uint64_t sending = FI_SEND | (is_tagged ? FI_TAGGED : FI_MSG);

    using Message = std::conditional_t<is_tagged, fi_msg_tagged, fi_msg>;
    using Table = std::conditional_t<is_tagged, fi_ops_tagged, fi_ops_msg>;

    static std::uint64_t wire_tag(Tag... tag) {
        return (is_tagged ? 0 : plain_bit) | (checked_tag(tag) | ... | 0);
    }

    static std::uint64_t usual_flags(const Endpoint& self) {
        return self.sending_.default_flags | self.sending_.forced_flags | sending;
    }

    static ssize_t send(Endpoint& self, const void* start, std::size_t length, void* /*descriptor*/,
                        fi_addr_t destination, Tag... tag, void* context) {
        return self.send(payload_at(start, length), destination, wire_tag(tag...), 0, usual_flags(self),
                         context);
    }

    static ssize_t send_data(Endpoint& self, const void* start, std::size_t length, void* /*descriptor*/,
                             std::uint64_t data, fi_addr_t destination, Tag... tag, void* context) {
        return self.send(payload_at(start, length), destination, wire_tag(tag...), data,
                         usual_flags(self) | FI_REMOTE_CQ_DATA, context);
    }

    static ssize_t send_vector(Endpoint& self, const iovec* vector, void** /*descriptors*/, std::size_t count,
                               fi_addr_t destination, Tag... tag, void* context) {
        const Buffer buffer = only_buffer(vector, count);
        return send(self, buffer.data(), buffer.size(), nullptr, destination, tag..., context);
    }

    static ssize_t send_message(Endpoint& self, const Message* message, std::uint64_t flags) {
        std::uint64_t tag = plain_bit;
        if constexpr (is_tagged) tag = checked_tag(message->tag);
        return self.send(only_buffer(message->msg_iov, message->iov_count), message->addr, tag, message->data,
                         checked_flags(flags, 0) | self.sending_.forced_flags | sending, message->context);
    }

    static ssize_t inject(Endpoint& self, const void* start, std::size_t length, fi_addr_t destination,
                          Tag... tag) {
        return self.send(payload_at(start, length), destination, wire_tag(tag...), 0, FI_INJECT | sending,
                         nullptr);
    }

    static ssize_t inject_data(Endpoint& self, const void* start, std::size_t length, std::uint64_t data,
                               fi_addr_t destination, Tag... tag) {
        return self.send(payload_at(start, length), destination, wire_tag(tag...), data,
                         FI_INJECT | FI_REMOTE_CQ_DATA | sending, nullptr);
    }

    static ssize_t receive(Endpoint& self, void* start, std::size_t length, void* /*descriptor*/,
                           fi_addr_t source, Tag... tag, Tag... ignore, void* context) {
        const std::uint64_t flags = self.receiving_.default_flags;
        if constexpr (is_tagged)
            return self.receive_tagged(buffer_at(start, length), source, tag..., ignore..., flags, context);
        else
            return self.receive_plain(buffer_at(start, length), source, flags, context);
    }

    static ssize_t receive_vector(Endpoint& self, const iovec* vector, void** /*descriptors*/,
                                  std::size_t count, fi_addr_t source, Tag... tag, Tag... ignore,
                                  void* context) {
        const Buffer buffer = only_buffer(vector, count);
        return receive(self, buffer.data(), buffer.size(), nullptr, source, tag..., ignore..., context);
    }

    static ssize_t receive_message(Endpoint& self, const Message* message, std::uint64_t given) {
        const std::uint64_t flags = checked_flags(given, is_tagged ? FI_MULTI_RECV : probing);
        void* const context = message->context;
        const Buffer buffer =
            flags & (FI_PEEK | FI_DISCARD) ? Buffer() : only_buffer(message->msg_iov, message->iov_count);
        if constexpr (is_tagged) {
            if (flags & FI_PEEK)
                return self.peek(message->addr, message->tag, message->ignore, flags, context);
            if (flags & FI_CLAIM) return self.receive_claimed(claim_in(context), buffer, flags, context);
            if (flags & FI_DISCARD) refuse(FI_EBADFLAGS, "FI_DISCARD needs FI_PEEK or FI_CLAIM");
            return self.receive_tagged(buffer, message->addr, message->tag, message->ignore, flags, context);
        } else {
            return self.receive_plain(buffer, message->addr, flags, context);
        }
    }

    static inline constinit Table table{
        .size = sizeof(Table),
        .recv = serialized<&receive>,
        .recvv = serialized<&receive_vector>,
        .recvmsg = serialized<&receive_message>,
        .send = serialized<&send>,
        .sendv = serialized<&send_vector>,
        .sendmsg = serialized<&send_message>,
        .inject = serialized<&inject>,
        .senddata = serialized<&send_data>,
        .injectdata = serialized<&inject_data>,
    };
};

void Endpoint::install_transfer_tables() {
    msg = &Calls<>::table;
    tagged = &Calls<std::uint64_t>::table;
}

} // namespace tern::fabric
