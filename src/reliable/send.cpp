// Packs records into packets, and decides when they leave.
#include "reliable/engine.hpp"

#include <cassert>

namespace tern::reliable {
namespace {

// A long burst leaves in parts of about this many messages, so that its receiver can start.
constexpr std::size_t most_messages_held = 480;
constexpr std::size_t usual_queue_limit = 2048;

} // namespace

[[gnu::flatten]] bool Channel::send_slowly(RecordHeader header, Bytes payload, Departure departure) {
    Peer& peer = static_cast<Peer&>(*this);
    return peer.engine.send(peer, header, payload, departure);
}

std::size_t Channel::try_stream(Handle handle, Bytes bytes, Custody custody) {
    Peer& peer = static_cast<Peer&>(*this);
    return peer.engine.stream(peer, handle, bytes, custody);
}

void Channel::end_isend() {
    Peer& peer = static_cast<Peer&>(*this);
    if (peer.flow) peer.engine.depart(peer, Departure::may_hold);
}

bool Channel::has_unsent() const {
    const Peer& peer = static_cast<const Peer&>(*this);
    return peer.flow && peer.flow->queue.unsent() != 0;
}

void Channel::give_back(Handle handle) {
    Peer& peer = static_cast<Peer&>(*this);
    if (peer.flow) peer.engine.give_back(peer, handle);
}

bool Engine::send(Peer& peer, RecordHeader header, Bytes payload, Departure departure) {
    if (peer.gone()) return true;
    Flow& flow = activate(peer);
    if (departure == Departure::now && !burst_.active() && send_lone(peer, header, payload)) return true;
    const std::size_t size = sizeof header + payload.size();
    if (size > peer.room_) {
        if (!has_room(peer, Custody::copy)) return false;
        if (flow.queue.unsent() != 0 && flow.queue.unsent() >= most_held(peer, size, departure))
            transmit(peer);
        open_packet(peer, size);
    }
    peer.append(header, payload);
    depart(peer, departure);
    return true;
}

// How many packets may wait for more.
std::size_t Engine::most_held(Peer& peer, std::size_t record_size, Departure departure) const {
    if (departure == Departure::at_flush) return batch(peer, 0);
    return std::min(batch(peer, 0), most_messages_held * record_size / peer.max_payload_);
}

void Engine::depart(Peer& peer, Departure departure) {
    if (departure == Departure::at_flush) return make_ready(*peer.flow);

    const bool joins = departure == Departure::may_hold && burst_.joins(peer, clock_);
    if (joins && burst_.may_hold()) {
        held_ = true;
        return make_ready(*peer.flow);
    }
    transmit(peer);
    if (!joins && burst_.active()) flush_ready();
    if (departure == Departure::may_hold) burst_.start(peer, now_);
}

[[gnu::flatten]] std::size_t Engine::stream(Peer& peer, Handle handle, Bytes bytes, Custody custody) {
    if (peer.gone()) return bytes.size();
    Flow& flow = activate(peer);
    const std::size_t packet_payload = peer.max_payload_;
    const std::size_t full_batch = batch(peer, 0);
    const Time start = burst_.active() ? read_clock() : now_;
    Bytes rest = bytes;
    while (!rest.empty()) {
        const std::size_t taken = queue_piece(peer, handle, rest, custody);
        if (taken == 0) break;
        rest = rest.subspan(taken);
        // A batch leaves while it is still in the cache.
        if (flow.queue.unsent() == full_batch && !rest.empty()) transmit(peer);
    }
    const std::size_t taken = bytes.size() - rest.size();
    if (taken == 0) return 0;
    // A short batch costs a link nearly as much as a full one, so the next message may fill it.
    make_ready(flow);
    for (std::size_t rail = 0; rail < rails_.size(); ++rail)
        probe_mtu(peer, rail, taken / packet_payload + 1);
    if (burst_.active()) burst_.excuse(read_clock() - start);
    return taken;
}

// Takes as much as fits one packet; nothing if there is no room for one.
std::size_t Engine::queue_piece(Peer& peer, Handle handle, Bytes bytes, Custody custody) {
    Flow& flow = *peer.flow;
    // Links batch packets of equal length, so even bytes that could be borrowed are copied where they can
    // share a packet: at either end of a stream.
    if (peer.room_ <= sizeof(RecordHeader)) {
        if (!has_room(peer, custody)) return 0;
        if (custody == Custody::borrow && (bytes.size() >= peer.max_payload() || send_pool_.exhausted())) {
            seal(peer);
            const auto size = static_cast<std::uint16_t>(std::min(bytes.size(), peer.max_payload()));
            flow.queue.make_room();
            flow.queue.packets.push_back({nullptr, bytes.data(), handle, size});
            ++outstanding_;
            return size;
        }
        open_packet(peer, 0);
    }
    const std::size_t size = std::min(bytes.size(), peer.room_ - sizeof(RecordHeader));
    peer.append(RecordHeader::make(RecordKind::piece, size, static_cast<std::uint32_t>(handle)),
                bytes.first(size));
    return size;
}

// An honest peer has acknowledged all of a stream before it reports it done, and then nothing is copied.
void Engine::give_back(Peer& peer, Handle handle) {
    for (Outgoing& packet : peer.flow->queue.packets) {
        if (packet.handle != handle || !packet.borrowed() || packet.state == Outgoing::State::arrived)
            continue;
        std::byte* const buffer = send_pool_.take();
        std::byte* const records = buffer + peer.overhead();
        packet.size = static_cast<std::uint16_t>(packet.copy_records(records).size());
        packet.buffer = buffer;
        packet.payload = records;
    }
}

// Only a wide window needs a long queue, which any urgent record has to wait behind.
std::size_t Engine::queue_limit(Peer& peer) const {
    return std::min<std::size_t>(settings_.send_window, std::max(usual_queue_limit, 2 * window(peer, 0)));
}

// Peers that have stalled may hold the whole pool, so each peer may have one packet regardless.
bool Engine::has_room(Peer& peer, Custody custody) const {
    const std::size_t queued = peer.flow->queue.packets.size();
    return queued < queue_limit(peer) &&
           (custody == Custody::borrow || queued == 0 || !send_pool_.exhausted());
}

void Engine::open_packet(Peer& peer, std::size_t least_room) {
    seal(peer);
    SendQueue& queue = peer.flow->queue;
    queue.make_room();
    std::byte* const buffer = send_pool_.take();
    peer.cursor_ = buffer + peer.overhead();
    peer.room_ = static_cast<std::uint16_t>(std::max(least_room, sizeof(RecordHeader) + peer.max_payload_));
    assert(peer.overhead() + peer.room_ <= send_pool_.buffer_size());
    queue.packets.push_back({buffer, peer.cursor_, Handle::none, 0});
    ++outstanding_;
}

void Engine::seal(Peer& peer) {
    if (peer.cursor_ == nullptr) return;
    Outgoing& packet = peer.flow->queue.packets.back();
    packet.size = static_cast<std::uint16_t>(peer.cursor_ - packet.payload);
    peer.cursor_ = nullptr;
    peer.room_ = 0;
}

} // namespace tern::reliable
