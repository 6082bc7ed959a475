#include "protocol/outbox.hpp"

#include <cassert>

namespace tern {
namespace {

bool try_send(const Peer& peer, RecordHeader header, Bytes payload) {
    return peer.with_channel(
        [&](auto& channel) { return channel.try_send(header, payload, Departure::at_flush); });
}

} // namespace

void Outbox::post(Peer& peer, RecordHeader header, Bytes payload) {
    assert(payload.size() == header.length() && payload.size() <= guaranteed_payload);
    if (peer.lost) return;
    const bool is_first = peer.backlog == nullptr || peer.backlog->controls.empty();
    if (is_first && try_send(peer, header, payload)) return;
    Backlog::Control& control = backlog_of(peer).controls.emplace_back();
    control.header = header;
    copy_bytes(control.payload.data(), payload);
}

Backlog& Outbox::backlog_of(Peer& peer) {
    if (peer.backlog == nullptr) {
        peer.backlog = &pool_.acquire();
        peer.backlog->peer = &peer;
        backlogs_.push_back(*peer.backlog);
    }
    return *peer.backlog;
}

bool Outbox::send_controls(Backlog& backlog) {
    bool sent = false;
    for (; !backlog.controls.empty(); backlog.controls.pop_front(), sent = true) {
        const Backlog::Control& control = backlog.controls.front();
        if (!try_send(*backlog.peer, control.header, {control.payload.data(), control.header.length()}))
            break;
    }
    return sent;
}

void Outbox::tidy(Backlog& backlog) {
    if (!backlog.empty()) return;
    backlog.peer->backlog = nullptr;
    backlogs_.erase(backlogs_.iterator_to(backlog));
    pool_.release(backlog);
}

} // namespace tern
