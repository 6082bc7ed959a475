// How requests end when their peer dies, or their own endpoint closes.
#include "protocol/protocol.hpp"
#include "protocol/wording.hpp"

namespace tern {

void Protocol::tick() {
    expected_.for_each([this](Request& receive) {
        if (!hopeless(receive.peer)) return depend_on(receive.peer);
        expected_.erase(receive);
        end_unmatched(receive, TERN_ERR_PEER_LOST);
    });
    handles_.for_each([this](const Request& request) { depend_on(request.peer); });
    outbox_.for_each([this](const Backlog& backlog) { depend_on(backlog.peer->id); });

    if (std::exchange(depends_on_anyone_, false)) watch_anyone();
    for (Peer* peer : std::exchange(watched_, {})) {
        peer->watched = false;
        if (!peer->lost) transports_.watch(peer->id, peer->transport());
        if (peer->inflow != nullptr) depend_on(peer->id);
    }
    if (shm::Hub* hub = transports_.hub()) hub->tick();
    credit_.tick();
    spills_.clear();
    transports_.flush();
}

void Protocol::depend_on(PeerId source) {
    if (source == any_source) {
        depends_on_anyone_ = true;
    } else if (Peer& watched = peer(source); !watched.watched) {
        watched.watched = true;
        watched_.push_back(&watched);
    }
}

// One living peer is enough to keep an any-source receive hopeful, so one is watched; and many more for each
// that is lost, so that a job that has died does not time out a rank at a time.
void Protocol::watch_anyone() {
    constexpr std::size_t more_for_each_loss = 16;
    std::size_t wanted = 1 + more_for_each_loss * lost_.size();
    for (std::uint32_t rank = 0; rank < job_size_ && wanted != 0; ++rank) {
        if (lost_.contains(PeerId{rank}) || PeerId{rank} == self()) continue;
        depend_on(PeerId{rank});
        --wanted;
    }
}

bool Protocol::hopeless(PeerId source) const {
    if (lost_.empty()) return false;
    return source == any_source ? peer_count() == job_size_ && lost_.size() + 1 == job_size_
                                : lost_.contains(source);
}

bool Protocol::has_closed(PeerId peer) const {
    const auto loss = lost_.find(peer);
    return loss != lost_.end() && (loss->second == peer_closed || loss->second == peer_absent);
}

std::string Protocol::explain_loss(PeerId peer) const {
    if (peer == any_source) return "every other rank is lost; " + explain_loss(lost_.begin()->first);
    const auto loss = lost_.find(peer);
    return fmt::format("{} {}", describe(peer),
                       loss != lost_.end() ? loss->second
                                           : "is closing its endpoint, and never received the message");
}

std::string Protocol::explain(const Request& request) const {
    if (request.result() == TERN_ERR_PEER_LOST) return explain_loss(request.peer);
    const std::string fate = request.result() == TERN_ERR_TRUNCATED
                                 ? fmt::format("was truncated to the receive's {} bytes", request.capacity)
                                 : "arrived early, and there was no memory to keep it";
    return fmt::format("a message of {} bytes from rank {}, with {}, {}", request.length,
                       static_cast<std::uint32_t>(request.peer), describe_tag(request.tag), fate);
}

void Protocol::lose(PeerId id, std::string_view reason) {
    Peer& gone = peer(id);
    if (gone.lost) return;
    lost_.emplace(id, reason);
    gone.lost = true;
    gone.credit = 0;
    ++activity_;
    ++context_.stats.peers_lost;
    if (context_.settings.log >= LogLevel::info) context_.log(LogLevel::info, "{}", explain_loss(id));

    if (BulkMover* mover = transports_.mover_of(gone.transport())) mover->forget(id);
    fail_sends(gone);
    fail_receives(gone);
    credit_.close_account(gone);
}

void Protocol::fail_sends(Peer& peer) {
    const auto fail_send = [this](Request* send) { end_send(*send, TERN_ERR_PEER_LOST); };
    if (Backlog* backlog = peer.backlog) {
        backlog->controls.clear();
        backlog->messages.clear_and_dispose(fail_send);
        backlog->streams.clear_and_dispose(fail_send);
        outbox_.tidy(*backlog);
    }
    handles_.for_each([&](Request& request) {
        if (request.peer == peer.id && request.state.role == Role::send) fail_send(&request);
    });
}

// Whole messages can still be received. Any other keeps its place, and fails the receive that takes it.
void Protocol::fail_receives(Peer& peer) {
    const auto fail_transfer = [&](Request& request) {
        if (request.peer != peer.id || request.complete()) return;
        request.state.result = TERN_ERR_PEER_LOST;
        if (request.state.role == Role::receive) return end_receive(request);
        request.state.stage = Stage::complete;
        if (request.claimant != nullptr) deliver(request, *request.claimant);
    };
    if (Request* inflow = std::exchange(peer.inflow, nullptr)) fail_transfer(*inflow);
    handles_.for_each(fail_transfer);
    std::for_each(unexpected_.begin(), unexpected_.end(), fail_transfer);
    std::ranges::for_each(claimed_, fail_transfer);
    expected_.for_each([&](Request& receive) {
        if (receive.peer != peer.id) return;
        expected_.erase(receive);
        end_unmatched(receive, TERN_ERR_PEER_LOST);
    });
}

void Protocol::cancel_attached_sends() {
    handles_.for_each([this](Request& request) {
        if (request.state.role == Role::send && request.state.owner != Owner::nobody) cancel(request);
    });
}

void Protocol::discard_messages(const std::function<void(const Request&)>& note) {
    const auto discard = [&](auto first, auto last, auto remove) {
        while (first != last) {
            Request& message = *first++;
            if (message.state.stage == Stage::filling) continue;
            note(message);
            if (message.remote != Handle::none)
                outbox_.post(peer(message.peer), RecordKind::cancelled, on_wire(message.remote));
            remove(message);
            drop(message);
        }
    };
    discard(unexpected_.begin(), unexpected_.end(), [this](Request& message) { unexpected_.erase(message); });
    discard(claimed_.begin(), claimed_.end(), [](Request& message) { unlink(message); });
    transports_.flush();
}

} // namespace tern
