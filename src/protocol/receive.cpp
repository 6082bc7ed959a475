// The receiver's side of the protocol.
#include "base/streaming_copy.hpp"
#include "protocol/protocol.hpp"

namespace tern {
namespace {

// So a message that long is a rendezvous, and all of it fits its buffer.
static_assert(longer_than_cache > max_eager);

RecordHeader header_of(const Request& message) { return {0, message.data, message.tag}; }

// Whether all of it is in its nest, and its sender is owed no answer.
bool is_plain(const Request& message) {
    return message.complete() && message.result() == TERN_OK && message.length <= message.nest.size() &&
           message.remote == Handle::none;
}

} // namespace

// ---- Messages that come first ----

Request& Protocol::keep_envelope(const Peer& sender, RecordHeader header, std::size_t length, Stage stage) {
    Request& message = requests_.start(Role::message, stage, sender.id, header.tag, nullptr);
    message.length = length;
    message.data = header.data;
    message.handle = message.remote = Handle::none;
    unexpected_.push(message);
    Stats& stats = context_.stats;
    ++stats.messages_unexpected;
    stats.unexpected_queue_peak = std::max<std::uint64_t>(stats.unexpected_queue_peak, unexpected_.size());
    return message;
}

// Without memory the envelope stays, and tells the receive that takes it.
void Protocol::make_room(Request& message) {
    credit_.hold(message.length);
    message.buffer = message.nest.data();
    message.capacity = message.length;
    if (message.length <= message.nest.size()) return;
    message.spill = spills_.acquire(message.length);
    message.buffer = message.spill.get();
    if (message.spill) return;
    message.capacity = 0;
    message.state.result = TERN_ERR_NO_MEMORY;
}

[[gnu::flatten]] void Protocol::keep(Peer& sender, RecordHeader header, Bytes payload) {
    Request& message = keep_envelope(sender, header, payload.size(), Stage::complete);
    make_room(message);
    copy_bytes(message.buffer, payload.first(message.capacity));
    credit_.spend(sender, cost_of(payload.size()));
}

// The message is in no list. Like deliver(), returns whether there is anything to flush.
bool Protocol::drop(Request& message) {
    const bool posted = !message.state.rendezvous && credit_.unhold(message.length);
    if (message.spill) spills_.release(std::move(message.spill), message.length);
    requests_.release(message);
    return posted;
}

// ---- Receives that come second ----

// A plain message that fits needs no second request.
Request& Protocol::turn_into_receive(Request& message, MutableBytes buffer, void* context) {
    unexpected_.erase(message);
    copy_bytes(buffer.data(), {message.buffer, message.length});
    message.state = {Role::receive, Stage::posted};
    message.context = context;
    message.buffer = buffer.data();
    message.capacity = buffer.size();
    requests_.complete(message);
    if (credit_.unhold(message.length)) transports_.flush();
    return message;
}

[[gnu::flatten]] Request& Protocol::match_or_post(MutableBytes buffer, const Pattern& pattern,
                                                  void* context) {
    Request* const message = unexpected_.find(pattern);
    if (message != nullptr && is_plain(*message) && message->length <= buffer.size() && observer == nullptr)
        return turn_into_receive(*message, buffer, context);

    Request& receive = start_receive(buffer, pattern, context);
    if (message != nullptr) {
        unexpected_.erase(*message);
        if (deliver(*message, receive)) transports_.flush();
    } else if (!lost_.empty() && lost_.contains(receive.peer)) {
        end_unmatched(receive, TERN_ERR_PEER_LOST);
    } else {
        expected_.push(receive);
    }
    return receive;
}

Request* Protocol::probe(const Pattern& pattern) {
    if (Request* message = unexpected_.find(pattern)) return message;
    depend_on(pattern.source);
    return nullptr;
}

void Protocol::claim(Request& message) {
    unexpected_.erase(message);
    claimed_.push_back(message);
}

Request& Protocol::receive_claimed(Request& message, MutableBytes buffer, void* context) {
    Request& receive = start_receive(buffer, {message.tag, TERN_EXACT_TAG, message.peer}, context);
    unlink(message);
    if (deliver(message, receive)) transports_.flush();
    return receive;
}

// The message is in no list.
bool Protocol::deliver(Request& message, Request& receive) {
    const std::size_t fits = match(receive, message.peer, header_of(message), message.length);
    if (message.state.stage == Stage::filling) {
        receive.state.stage = Stage::filling;
        message.claimant = &receive;
        return false;
    }

    if (observer != nullptr) [[unlikely]]
        observer->matched(message, receive);
    receive.handle = Handle::none;
    receive.remote = message.remote;
    if (message.result() != TERN_OK) {
        receive.state.result = message.state.result;
        end_receive(receive);
    } else if (message.state.rendezvous) {
        begin_rendezvous(receive, message.remote, message.remote_address);
    } else {
        copy_bytes(receive.buffer, {message.buffer, fits});
        end_receive(receive);
    }
    const bool answered = message.remote != Handle::none;
    return drop(message) || answered;
}

void Protocol::end_receive(Request& receive) {
    if (observer != nullptr) [[unlikely]]
        observer->ended(receive);
    if (receive.remote != Handle::none)
        outbox_.post(peer(receive.peer), RecordKind::done, on_wire(receive.remote));
    if (receive.handle != Handle::none) handles_.release(receive);
    requests_.complete(receive);
}

void Protocol::end_unmatched(Request& receive, tern_result_t result) {
    receive.length = 0;
    receive.data = 0;
    requests_.complete(receive, result);
}

// ---- Messages of more than one record ----

bool Protocol::on_opening(Peer& sender, RecordHeader header, Bytes payload) {
    const auto opening = header.kind() == RecordKind::traced
                             ? Opening{payload.size(), 0, Handle::none, Manner::eager}
                             : take<Opening>(payload);
    if (!opening || sender.inflow != nullptr || opening->manner > Manner::rendezvous) return false;
    const bool rendezvous = opening->manner == Manner::rendezvous;
    if (rendezvous ? opening->send == Handle::none
                   : opening->length > max_eager || payload.size() > opening->length)
        return false;

    Request* request = expected_.take({header.tag, sender.id});
    if (request != nullptr) {
        match(*request, sender.id, header, opening->length);
        request->handle = Handle::none;
        if (observer != nullptr) observer->arrived(*request);
        if (rendezvous) return begin_rendezvous(*request, opening->send, opening->address), true;
        request->state.stage = Stage::filling;
    } else {
        request =
            &keep_envelope(sender, header, opening->length, rendezvous ? Stage::offered : Stage::filling);
        if (observer != nullptr) observer->arrived(*request);
        request->state.rendezvous = rendezvous;
        request->state.synchronous = opening->manner == Manner::synchronous;
        if (rendezvous)
            request->remote_address = opening->address;
        else
            make_room(*request);
    }
    request->remote = opening->send;
    if (rendezvous) return true;

    request->moved = 0;
    sender.inflow = request;
    depend_on(sender.id);
    credit_.spend(sender, cost_of(opening->length));
    return fill(sender, *request, payload);
}

bool Protocol::on_piece(Peer& sender, RecordHeader header, Bytes payload) {
    const Handle handle{header.data};
    Request* const request = handle == Handle::none
                                 ? sender.inflow
                                 : handles_.find(handle, sender.id, Role::receive, Stage::filling);
    return request != nullptr && fill(sender, *request, payload);
}

bool Protocol::fill(Peer& sender, Request& request, Bytes piece) {
    // An eager message comes whole, even if it is too long for its receive.
    const std::size_t total =
        request.state.rendezvous ? std::min(request.length, request.capacity) : request.length;
    if (piece.size() > total - request.moved) return false;
    if (total >= longer_than_cache && piece.size() >= shm::Ring::max_payload)
        copy_past_cache(request.buffer + request.moved, piece);
    else if (request.moved < request.capacity)
        copy_bytes(request.buffer + request.moved,
                   piece.first(std::min(piece.size(), request.capacity - request.moved)));
    request.moved += piece.size();
    if (request.moved < total) return true;

    if (!request.state.rendezvous)
        sender.inflow = nullptr;
    else if (sender.transport() == Transport::shm)
        sender.shm().end_inflow();
    if (request.state.role == Role::receive) return end_receive(request), true;
    request.state.stage = Stage::complete;
    if (request.claimant != nullptr)
        deliver(request, *request.claimant);
    else if (request.remote != Handle::none && !request.state.synchronous)
        outbox_.post(sender, RecordKind::done, on_wire(std::exchange(request.remote, Handle::none)));
    return true;
}

// ---- Rendezvous ----

[[gnu::noinline]] void Protocol::begin_rendezvous(Request& receive, Handle send, std::uint64_t address) {
    const MutableBytes destination{receive.buffer, std::min(receive.length, receive.capacity)};
    const Transport transport = peer(receive.peer).transport();
    receive.remote = send;
    if (transport == Transport::self)
        copy_bytes(receive.buffer, lend(receive.peer, send).first(destination.size()));
    if (transport == Transport::self || destination.empty()) return end_receive(receive);

    receive.state.rendezvous = true;
    receive.state.stage = Stage::fetching;
    handles_.assign(receive);
    BulkMover* const mover = transports_.mover_of(transport);
    if (mover == nullptr || !mover->fetch(receive.peer, {receive.handle, send, address, destination}))
        accept(receive, 0);
}

void Protocol::fetched(PeerId peer, Handle handle, std::size_t moved) {
    Request* const receive = handles_.find(handle, peer, Role::receive, Stage::fetching);
    if (receive == nullptr) return;
    ++activity_;
    if (moved < std::min(receive->length, receive->capacity))
        accept(*receive, moved);
    else
        end_receive(*receive);
}

void Protocol::accept(Request& receive, std::size_t from) {
    receive.state.stage = Stage::filling;
    receive.moved = from;
    const Acceptance wanted{from, std::min(receive.length, receive.capacity)};
    Peer& sender = peer(receive.peer);
    if (sender.transport() == Transport::shm) sender.shm().begin_inflow();
    outbox_.post(sender,
                 RecordHeader::make(RecordKind::accept, sizeof wanted, on_wire(receive.remote),
                                    on_wire(receive.handle)),
                 bytes_of(wanted));
}

// If the message has been matched, its `done` is the answer.
bool Protocol::on_cancel(Peer& sender, RecordHeader header) {
    const Handle send{header.data};
    if (send == Handle::none) return false;
    const auto is_it = [&](const Request& message) {
        return message.peer == sender.id && message.remote == send;
    };
    // Programs mostly cancel their oldest send or their newest.
    Request* message = unexpected_.find({header.tag, TERN_EXACT_TAG, sender.id});
    if (message == nullptr) return true;
    if (!is_it(*message)) {
        const auto oldest = std::reverse_iterator(unexpected_.begin());
        const auto found = std::find_if(std::reverse_iterator(unexpected_.end()), oldest, is_it);
        if (found == oldest) return true;
        message = &*found;
    }
    if (message == sender.inflow) return false;
    unexpected_.erase(*message);
    drop(*message);
    outbox_.post(sender, RecordKind::cancelled, header.data);
    return true;
}

} // namespace tern
