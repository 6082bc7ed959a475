// The calls that send, receive and probe.
#include "api/entry.hpp"

using namespace tern;
using namespace tern::api;

namespace {

constexpr std::uint64_t assured = TERN_SEND_SYNC | TERN_SEND_CONFIRM;

std::uint32_t data_of(std::uint64_t flags) { return static_cast<std::uint32_t>(flags >> 32); }

Outgoing outgoing(const void* buffer, std::size_t length, std::uint64_t tag, std::uint64_t flags,
                  std::uint64_t allowed) {
    if (const auto unknown = static_cast<std::uint32_t>(flags & ~allowed); unknown != 0) [[unlikely]]
        fail(TERN_ERR_ARGUMENT, "flags {:#x} do not apply to this call", unknown);
    return {buffer_of<const std::byte>(buffer, length), tag, data_of(flags)};
}

Assurance assurance_of(std::uint64_t flags) {
    return (flags & TERN_SEND_SYNC) != 0      ? Assurance::matched
           : (flags & TERN_SEND_CONFIRM) != 0 ? Assurance::arrived
                                              : Assurance::none;
}

// An isend that could not leave as one record.
[[gnu::noinline]] tern_result_t isend_slowly(Endpoint& endpoint, Peer& peer, Outgoing message,
                                             std::uint64_t flags, void* context, tern_request_t** request) {
    Protocol& protocol = endpoint.protocol();
    if ((flags & TERN_SEND_TRY) != 0) {
        if ((flags & assured) != 0)
            fail(TERN_ERR_ARGUMENT, "a send that waits for its receiver cannot be only tried");
        if (peer.lost) throw Error(TERN_ERR_PEER_LOST, protocol.explain_loss(peer.id));
        protocol.prepare_to_send(peer, message.payload.size());
        return TERN_PENDING;
    }
    Request& send = protocol.send(peer, message, assurance_of(flags), Owner::program, context);
    if (peer.network() != nullptr) endpoint.note_isend();
    const bool elided = (flags & TERN_SEND_ELIDE) != 0 && send.complete() && send.result() == TERN_OK;
    if (elided) protocol.requests().retire(send);
    *request = elided ? nullptr : &send;
    return TERN_OK;
}

[[gnu::noinline]] tern_result_t send_slowly(Endpoint& endpoint, Peer& peer, Outgoing message,
                                            std::uint64_t flags) {
    return finish(endpoint,
                  endpoint.protocol().send(peer, message, assurance_of(flags), Owner::blocking_call, nullptr),
                  nullptr);
}

// Claims the message if `claimed` is given.
tern_result_t probe(Endpoint& endpoint, const Pattern& pattern, Timeout timeout, tern_message_t** claimed,
                    tern_status_t* status) {
    Protocol& protocol = endpoint.protocol();
    Request* message = nullptr;
    const auto ready = [&] {
        return (message = protocol.probe(pattern)) != nullptr || protocol.hopeless(pattern.source);
    };
    if (!endpoint.wait(ready, timeout, {Purpose::Kind::probe, {}, &pattern})) return TERN_PENDING;
    if (message == nullptr) throw Error(TERN_ERR_PEER_LOST, protocol.explain_loss(pattern.source));
    if (status != nullptr)
        *status = {message->tag,  message->length, nullptr, static_cast<int>(message->peer),
                   message->data, TERN_OK};
    if (claimed != nullptr) {
        protocol.claim(*message);
        *claimed = message;
    }
    return TERN_OK;
}

[[gnu::flatten, gnu::noinline]] tern_result_t checked_isend(tern_endpoint_t* handle, const void* buffer,
                                                            size_t length, int destination, uint64_t tag,
                                                            uint64_t flags, void* context,
                                                            tern_request_t** request) {
    return entered(handle, [&](Endpoint& endpoint) {
        Protocol& protocol = endpoint.protocol();
        Outgoing message = outgoing(buffer, length, tag, flags, assured | TERN_SEND_ELIDE | TERN_SEND_TRY);
        if ((flags & TERN_SEND_TRY) == 0) required(request, "request");
        Peer& peer = protocol.peer(peer_of(endpoint, destination, "destination"));
        if ((flags & assured) != 0 || !protocol.try_send_now(peer, message, Departure::may_hold)) [[unlikely]]
            return isend_slowly(endpoint, peer, message, flags, context, request);

        if (peer.transport() != Transport::shm) endpoint.note_isend();
        if ((flags & (TERN_SEND_ELIDE | TERN_SEND_TRY)) == 0)
            *request = &protocol.sent(peer, message, context);
        else if (request != nullptr)
            *request = nullptr;
        return TERN_OK;
    });
}

[[gnu::flatten, gnu::noinline]] tern_result_t checked_send(tern_endpoint_t* handle, const void* buffer,
                                                           size_t length, int destination, uint64_t tag,
                                                           uint64_t flags) {
    return entered(handle, [&](Endpoint& endpoint) {
        Protocol& protocol = endpoint.protocol();
        Outgoing message = outgoing(buffer, length, tag, flags, assured | TERN_SEND_ELIDE);
        Peer& peer = protocol.peer(peer_of(endpoint, destination, "destination"));
        if ((flags & assured) != 0 || !protocol.try_send_now(peer, message, Departure::now)) [[unlikely]]
            return send_slowly(endpoint, peer, message, flags);
        return TERN_OK;
    });
}

[[gnu::flatten, gnu::noinline]] tern_result_t checked_irecv(tern_endpoint_t* handle, void* buffer,
                                                            size_t capacity, int source, uint64_t tag,
                                                            uint64_t mask, void* context,
                                                            tern_request_t** request) {
    return entered(handle, [&](Endpoint& endpoint) {
        required(request, "request");
        *request = &endpoint.protocol().post(buffer_of<std::byte>(buffer, capacity),
                                             pattern_of(endpoint, source, tag, mask), context);
    });
}

template <typename Write>
bool sent_directly(tern_endpoint_t* handle, const void* buffer, size_t length, int destination, uint64_t tag,
                   uint64_t flags, Write write) {
    return handle != nullptr && buffer != nullptr &&
           static_cast<Endpoint*>(handle)->try_briefly([&](Protocol& protocol) {
               Outgoing message{{static_cast<const std::byte*>(buffer), length}, tag, data_of(flags)};
               return protocol.try_send_directly(static_cast<unsigned>(destination), message,
                                                 [&](shm::Channel& channel, RecordHeader header) {
                                                     return write(channel, header, message.payload);
                                                 });
           });
}

constexpr auto any_record = [](shm::Channel& channel, RecordHeader header, Bytes payload) {
    return channel.try_write(header, payload);
};
constexpr auto brief_record = [](shm::Channel& channel, RecordHeader header, Bytes payload) {
    return channel.try_write_brief(header, payload);
};

[[gnu::flatten, gnu::noinline]] tern_result_t short_isend(tern_endpoint_t* endpoint, const void* buffer,
                                                          size_t length, int destination, uint64_t tag,
                                                          uint64_t flags, void* context,
                                                          tern_request_t** request) {
    const auto manner = static_cast<std::uint32_t>(flags);
    const bool makes_no_request = manner == TERN_SEND_ELIDE ? request != nullptr : manner == TERN_SEND_TRY;
    if (!makes_no_request || length > shm::Ring::packed_payload ||
        !sent_directly(endpoint, buffer, length, destination, tag, flags, any_record)) [[unlikely]]
        return checked_isend(endpoint, buffer, length, destination, tag, flags, context, request);
    if (request != nullptr) *request = nullptr;
    return TERN_OK;
}

} // namespace

// These three first try their commonest case, which makes no call and so needs few registers. An isend then
// tries any short message. Anything else, a wrong argument too, goes on to the checked form.

[[gnu::flatten]] tern_result_t tern_isend(tern_endpoint_t* endpoint, const void* buffer, size_t length,
                                          int destination, uint64_t tag, uint64_t flags, void* context,
                                          tern_request_t** request) {
    if (length != shm::Stem::max_payload || static_cast<std::uint32_t>(flags) != TERN_SEND_ELIDE ||
        request == nullptr || !sent_directly(endpoint, buffer, length, destination, tag, flags, brief_record))
        [[unlikely]]
        return short_isend(endpoint, buffer, length, destination, tag, flags, context, request);
    *request = nullptr;
    return TERN_OK;
}

[[gnu::flatten]] tern_result_t tern_send(tern_endpoint_t* endpoint, const void* buffer, size_t length,
                                         int destination, uint64_t tag, uint64_t flags) {
    if (static_cast<std::uint32_t>(flags) == 0 && length <= shm::Ring::short_payload &&
        sent_directly(endpoint, buffer, length, destination, tag, flags, any_record)) [[likely]]
        return TERN_OK;
    return checked_send(endpoint, buffer, length, destination, tag, flags);
}

[[gnu::flatten]] tern_result_t tern_irecv(tern_endpoint_t* endpoint, void* buffer, size_t capacity,
                                          int source, uint64_t tag, uint64_t mask, void* context,
                                          tern_request_t** request) {
    const auto post = [&](Protocol& protocol) {
        // Any source is -1, so adding 1 brings every valid source into one range.
        if (static_cast<unsigned>(source) + 1 > protocol.peer_count() || !protocol.posts_simply())
            return false;
        *request = &protocol.post({static_cast<std::byte*>(buffer), capacity},
                                  {tag, mask, PeerId{static_cast<unsigned>(source)}}, context);
        return true;
    };
    if (endpoint != nullptr && buffer != nullptr && request != nullptr && capacity <= PTRDIFF_MAX &&
        static_cast<Endpoint*>(endpoint)->try_briefly(post)) [[likely]]
        return TERN_OK;
    return checked_irecv(endpoint, buffer, capacity, source, tag, mask, context, request);
}

[[gnu::flatten]] tern_result_t tern_recv(tern_endpoint_t* handle, void* buffer, size_t capacity, int source,
                                         uint64_t tag, uint64_t mask, tern_status_t* status) {
    return entered(handle, [&](Endpoint& endpoint) {
        Pattern pattern = pattern_of(endpoint, source, tag, mask);
        Request& receive = endpoint.protocol().post(buffer_of<std::byte>(buffer, capacity), pattern, nullptr);
        Requests::hide(receive);
        return finish(endpoint, receive, status);
    });
}

tern_result_t tern_probe(tern_endpoint_t* handle, int source, uint64_t tag, uint64_t mask, int64_t timeout,
                         tern_status_t* status) {
    return entered(handle, [&](Endpoint& endpoint) {
        return probe(endpoint, pattern_of(endpoint, source, tag, mask), timeout, nullptr, status);
    });
}

tern_result_t tern_iprobe(tern_endpoint_t* endpoint, int source, uint64_t tag, uint64_t mask,
                          tern_status_t* status) {
    return tern_probe(endpoint, source, tag, mask, 0, status);
}

tern_result_t tern_mprobe(tern_endpoint_t* handle, int source, uint64_t tag, uint64_t mask, int64_t timeout,
                          tern_message_t** message, tern_status_t* status) {
    return entered(handle, [&](Endpoint& endpoint) {
        return probe(endpoint, pattern_of(endpoint, source, tag, mask), timeout,
                     &required(message, "message"), status);
    });
}

tern_result_t tern_improbe(tern_endpoint_t* endpoint, int source, uint64_t tag, uint64_t mask,
                           tern_message_t** message, tern_status_t* status) {
    return tern_mprobe(endpoint, source, tag, mask, 0, message, status);
}

tern_result_t tern_imrecv(tern_endpoint_t* handle, void* buffer, size_t capacity, tern_message_t** message,
                          void* context, tern_request_t** request) {
    return entered(handle, [&](Endpoint& endpoint) {
        auto& claimed = static_cast<Request&>(required(required(message, "message"), "*message"));
        required(request, "request");
        *request =
            &endpoint.protocol().receive_claimed(claimed, buffer_of<std::byte>(buffer, capacity), context);
        *message = nullptr;
    });
}
