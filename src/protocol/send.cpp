// The sender's side of the protocol.
#include "protocol/protocol.hpp"

#include <limits>

namespace tern {

bool Protocol::try_send_observed(Peer& peer, const Outgoing& message, Departure departure) {
    observer->sending();
    const bool sent = try_send_as(RecordKind::traced, peer, message, departure);
    if (sent) observer->sent(peer.id, message.tag, message.payload.size(), nullptr);
    return sent;
}

Request& Protocol::send(Peer& peer, const Outgoing& message, Assurance assurance, Owner owner,
                        void* context) {
    Request& send = start_send(peer, message, context);
    send.state.owner = owner;
    send.handle = Handle::none;
    if (peer.lost) {
        requests_.complete(send, TERN_ERR_PEER_LOST);
        return send;
    }
    if (assurance != Assurance::none) handles_.assign(send);
    send.state.synchronous = assurance == Assurance::matched;

    Backlog& backlog = outbox_.backlog_of(peer);
    const bool is_next = backlog.messages.empty();
    backlog.messages.push_back(send);
    if (is_next && backlog.controls.empty() && send_messages(backlog)) {
        if (owner != Owner::blocking_call && peer.network() != nullptr && backlog.messages.empty())
            peer.network()->end_isend();
        else
            transports_.flush();
    }
    outbox_.tidy(backlog);
    return send;
}

bool Protocol::send_backlogs() {
    bool progressed = false;
    outbox_.for_each([&](Backlog& backlog) { progressed |= send_backlog(backlog); });
    if (progressed) transports_.flush();
    return progressed;
}

bool Protocol::send_backlog(Backlog& backlog) {
    bool progressed = Outbox::send_controls(backlog);
    if (backlog.controls.empty()) {
        progressed |= send_messages(backlog);
        progressed |= send_streams(backlog);
    }
    outbox_.tidy(backlog);
    return progressed;
}

bool Protocol::send_messages(Backlog& backlog) {
    Peer& peer = *backlog.peer;
    const std::uint64_t before = activity_;
    while (!backlog.messages.empty()) {
        Request& send = backlog.messages.front();
        if (send.state.stage == Stage::queued && !open(peer, send)) break;
        if (send.state.stage == Stage::streaming && !stream(peer, send, send.length, Custody::copy)) break;
        if (stays_to_drive(peer, send)) break;
        ++activity_;
        end_stream(peer, send);
    }
    return activity_ != before;
}

// A network's queue takes many windows, and each moves only when somebody reads the last one's ack. A program
// that returned from a long send and computed would leave that to the helper thread, milliseconds later.
bool Protocol::stays_to_drive(const Peer& peer, const Request& send) {
    return send.length >= long_for_network && send.state.owner == Owner::blocking_call &&
           send.handle == Handle::none && peer.network() != nullptr && peer.network()->has_unsent();
}

// Each peer gets a window in its turn.
bool Protocol::send_streams(Backlog& backlog) {
    const std::uint64_t before = activity_;
    for (std::size_t budget = context_.settings.rndv_window; budget != 0 && !backlog.streams.empty();) {
        Request& send = backlog.streams.front();
        const std::size_t start = send.moved;
        if (!stream(*backlog.peer, send, budget, Custody::borrow)) break;
        budget -= send.moved - start;
        end_stream(*backlog.peer, send);
    }
    return activity_ != before;
}

void Protocol::prepare_to_send(Peer& peer, std::size_t length) {
    if (peer.backlog == nullptr && !is_long(peer.transport(), length, Owner::program) &&
        awaits_credit(peer, length))
        transports_.flush();
}

// Asks for the credit that an eager message of this length lacks, unless the answer has been no.
bool Protocol::awaits_credit(Peer& peer, std::size_t length) {
    if (cost_of(length) <= peer.credit || peer.refused) return false;
    if (!peer.asked) {
        outbox_.post(peer, RecordKind::ask, static_cast<std::uint32_t>(cost_of(length)));
        peer.asked = true;
        ++activity_;
    }
    return true;
}

// Sends a message's first record, unless it must wait for credit or room.
bool Protocol::open(Peer& peer, Request& send) {
    const Outgoing message{{send.payload, send.length}, send.tag, send.data};
    const bool is_short = !is_long(peer.transport(), send.length, send.state.owner);
    const bool eager = is_short && cost_of(send.length) <= peer.credit;
    if (is_short && awaits_credit(peer, send.length)) return false;
    if (send.handle == Handle::none && try_send_whole(peer, message, Departure::at_flush)) {
        send.state.stage = Stage::awaiting;
        return true;
    }

    const bool needs_handle = !eager && send.handle == Handle::none;
    if (needs_handle) handles_.assign(send);
    struct {
        Opening opening;
        std::array<std::byte, guaranteed_payload - sizeof(Opening)> bytes;
    } record;
    const Manner manner = !eager                   ? Manner::rendezvous
                          : send.state.synchronous ? Manner::synchronous
                                                   : Manner::eager;
    record.opening = {send.length, eager ? 0 : reinterpret_cast<std::uintptr_t>(send.payload), send.handle,
                      manner};
    const std::size_t carried = eager && send.length <= record.bytes.size() ? send.length : 0;
    copy_bytes(record.bytes.data(), message.payload.first(carried));

    const Bytes payload = bytes_of(record).first(sizeof(Opening) + carried);
    const auto header = RecordHeader::make(RecordKind::opening, payload.size(), send.data, send.tag);
    if (observer != nullptr) observer->sending();
    if (!peer.with_channel(
            [&](auto& channel) { return channel.try_send(header, payload, Departure::at_flush); })) {
        if (needs_handle) handles_.release(send);
        return false;
    }

    ++activity_;
    count_send(peer.transport(), send.length);
    if (observer != nullptr)
        observer->sent(peer.id, send.tag, send.length, send.handle != Handle::none ? &send : nullptr);
    send.remote = Handle::none;
    send.moved = carried;
    send.capacity = send.length;
    if (eager) {
        peer.credit -= static_cast<std::uint32_t>(cost_of(send.length));
        send.state.stage = Stage::streaming;
    } else {
        ++(is_short ? context_.stats.sends_without_credit : context_.stats.sends_by_rendezvous);
        send.state.rendezvous = true;
        send.state.stage = Stage::awaiting;
    }
    return true;
}

// Sends at most `budget` more bytes, and says whether that was all.
bool Protocol::stream(Peer& peer, Request& send, std::size_t budget, Custody custody) {
    const Bytes rest{send.payload + send.moved, std::min(send.capacity - send.moved, budget)};
    if (!rest.empty()) {
        const std::size_t taken =
            peer.with_channel([&](auto& channel) { return channel.try_stream(send.remote, rest, custody); });
        send.moved += taken;
        activity_ += taken;
    }
    return send.moved == send.capacity;
}

// The send has nothing more to say for now, and leaves the backlog.
void Protocol::end_stream(Peer& peer, Request& send) {
    unlink(send);
    if (send.handle == Handle::none) return requests_.complete(send);
    send.state.stage = Stage::awaiting;
    if (send.state.cancelling && !send.state.rendezvous) ask_to_cancel(peer, send);
}

void Protocol::end_send(Request& send, tern_result_t result) {
    if (observer != nullptr) observer->ended(send);
    if (send.state.rendezvous) {
        if (BulkMover* mover = transports_.mover_of(peer(send.peer).transport()))
            mover->end_send(send.peer, send.handle);
    }
    if (send.handle != Handle::none) handles_.release(send);
    requests_.complete(send, result);
}

bool Protocol::on_accept(Peer& peer, RecordHeader header, Bytes payload) {
    Request* const send = handles_.find(Handle{header.data}, peer.id, Role::send, Stage::awaiting);
    const auto wanted = take<Acceptance>(payload);
    if (send == nullptr || !send->state.rendezvous || send->remote != Handle::none || !wanted ||
        wanted->from >= wanted->to || wanted->to > send->length || header.tag == 0 ||
        header.tag > std::numeric_limits<std::uint32_t>::max())
        return false;
    send->remote = Handle{static_cast<std::uint32_t>(header.tag)};
    send->moved = wanted->from;
    send->capacity = wanted->to;
    send->state.stage = Stage::streaming;
    outbox_.backlog_of(peer).streams.push_back(*send);
    return true;
}

bool Protocol::on_outcome(const Peer& peer, RecordHeader header, tern_result_t result) {
    Request* const send = handles_.find(Handle{header.data}, peer.id, Role::send, Stage::awaiting);
    if (send == nullptr) return false;
    if (peer.network() != nullptr && send->remote != Handle::none) peer.network()->give_back(send->remote);
    // Unasked, a peer drops a message only when it closes.
    end_send(*send, result == TERN_CANCELLED && !send->state.cancelling ? TERN_ERR_PEER_LOST : result);
    return true;
}

bool Protocol::on_credit(Peer& peer, std::uint32_t amount) {
    if (amount > std::numeric_limits<std::uint32_t>::max() - peer.credit) return false;
    peer.credit += amount;
    peer.asked = false;
    peer.refused = amount == 0;
    return true;
}

Bytes Protocol::lend(PeerId peer, Handle send) {
    const Request* const request = handles_.find(send, peer, Role::send, Stage::awaiting);
    return request != nullptr && request->state.rendezvous ? Bytes{request->payload, request->length}
                                                           : Bytes{};
}

void Protocol::cancel(Request& request) {
    if (request.state.stage == Stage::posted) {
        expected_.erase(request);
        end_unmatched(request, TERN_CANCELLED);
    } else if (request.state.stage == Stage::queued) {
        unlink(request);
        end_send(request, TERN_CANCELLED);
    } else if (request.state.role == Role::send && !request.complete() && !request.state.cancelling) {
        // Only the receiver knows whether it has been matched. An eager message is sent to its end first.
        request.state.cancelling = true;
        if (request.state.stage != Stage::awaiting) return;
        ask_to_cancel(peer(request.peer), request);
        transports_.flush();
    }
}

void Protocol::ask_to_cancel(Peer& peer, const Request& send) {
    outbox_.post(peer, RecordHeader::make(RecordKind::cancel, 0, on_wire(send.handle), send.tag));
}

} // namespace tern
