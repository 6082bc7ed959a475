// Puts packets on the links. Headers are written as a packet leaves, so a resend carries a fresh ack.
#include "reliable/engine.hpp"

namespace tern::reliable {
namespace {

constexpr Duration least_retry_delay = 2us;
constexpr Duration greatest_retry_delay = 1ms;
constexpr Turn turns_per_note = 64;
// A peer is probed at least this often before it is given up.
constexpr int least_probes = 16;
constexpr int most_doublings_for_loss = 6;

std::byte* write(std::byte* to, Bytes bytes) {
    std::memcpy(to, bytes.data(), bytes.size());
    return to + bytes.size();
}

// A packet with this header has left: unless it lacks a bitmap, no separate ack is needed.
void note_acknowledged(Lane& lane, const Header& header) {
    if (header.has(flag::holds_more)) return;
    lane.ack_at = never;
    lane.unacknowledged = 0;
}

} // namespace

Header Engine::header_for(Peer& peer, std::size_t rail, Kind kind) const {
    const Path& path = peer.path(rail);
    const bool holds_more = kind != Kind::ack && !peer.flow->early.empty();
    const bool old_echo = kind != Kind::answer && peer.flow->lanes[rail].ack_at == never;
    const auto flags =
        static_cast<std::uint8_t>((peer.knows_us ? 0 : flag::introduces) |
                                  (holds_more ? flag::holds_more : 0) | (old_echo ? flag::old_echo : 0));
    return {.version = wire_version,
            .kind = kind,
            .flags = flags,
            .senders = senders_,
            .key = peer.flow->key,
            .sender = own_.name,
            .window = rails_[rail].share,
            .ack = peer.expected,
            .turn = path.turn,
            .echo = path.echo};
}

// Returns the end of what it wrote.
std::byte* Engine::write_head(std::byte* to, const Header& header) const {
    to = write(to, bytes_of(header));
    return header.has(flag::introduces) ? write(to, std::as_bytes(std::span(&own_, 1))) : to;
}

std::size_t Engine::window(Peer& peer, std::size_t rail) const {
    const Path& path = peer.path(rail);
    return std::min<std::size_t>({path.window.size(), path.room_at_peer(), settings_.send_window});
}

Duration Engine::timeout(Peer& peer, std::size_t rail) const {
    const Path& path = peer.path(rail);
    const bool ack_wanted = peer.flow->lanes[rail].since_ack_wanted == 0;
    const Duration first = std::max({path.round_trip.bound() + (ack_wanted ? 0 : 2) * settings_.ack_delay,
                                     settings_.resend_min, rails_[rail].traits.least_timeout});
    // A full queue lets short probes through, so a packet that is lost again and again backs off as well.
    const auto& packets = peer.flow->queue.packets;
    const int losses = packets.empty() ? 0 : packets.front().losses;
    const int doublings = path.timeouts + std::clamp(losses - 1, 0, most_doublings_for_loss);
    return std::min(
        {first * (std::int64_t{1} << doublings), settings_.resend_max, patience(peer) / least_probes});
}

// A path with a smaller MTU than its link's takes more packets at a time.
std::size_t Engine::batch(Peer& peer, std::size_t rail) const {
    const LinkTraits& traits = rails_[rail].traits;
    return std::clamp<std::size_t>(traits.batch * traits.mtu / peer.path(rail).mtu.size(), 1, greatest_batch);
}

[[gnu::flatten]] void Engine::transmit(Peer& peer) {
    Flow& flow = *peer.flow;
    if (flow.queue.waiting() == 0) return;
    unsigned refused = 0; // a bit for each rail
    do {
        const std::optional<std::size_t> rail = peer.further ? choose_rail(peer, refused) : 0;
        if (!rail) break;
        const std::size_t allowed = window(peer, *rail);
        const std::size_t in_flight = flow.lanes[*rail].in_flight;
        if (in_flight >= allowed) break;
        if (!send_batch(peer, *rail, allowed - in_flight)) refused |= 1U << *rail;
    } while (flow.queue.waiting() != 0 && (refused == 0 || peer.further));
    if (peer.further) check_rails(peer);
}

// How many of these packets may leave now. If none, a retry is due.
std::size_t Engine::pace(Peer& peer, std::size_t rail, std::size_t most) {
    Flow& flow = *peer.flow;
    const std::optional<Pacer>& pacer = rails_[rail].pacer;
    const Throttle& throttle = flow.lanes[rail].throttle;
    if (!pacer && !throttle.active()) return most;

    const Time ready_at = std::max(pacer ? pacer->ready_at() : Time::min(), throttle.ready_at());
    if (read_clock() < ready_at) {
        flow.retry_at = std::min(flow.retry_at, ready_at);
        schedule(flow, flow.retry_at);
        return 0;
    }
    return pacer && !throttle.active() ? std::min(most, pacer->burst(peer.path(rail).mtu.size())) : 1;
}

// Sends lost packets and then new ones. False if the rail refused any, in which case a retry is due.
[[gnu::flatten]] bool Engine::send_batch(Peer& peer, std::size_t rail, std::size_t most) {
    Flow& flow = *peer.flow;
    SendQueue& queue = flow.queue;
    Lane& lane = flow.lanes[rail];
    Path& path = peer.path(rail);

    most = pace(peer, rail, std::min({most, queue.waiting(), batch(peer, rail)}));
    if (most == 0) return false;
    if (most == queue.waiting()) seal(peer);

    // Acks cost as much as data, so one is asked for only when this side will soon have to wait.
    const std::size_t allowed = window(peer, rail);
    const bool filling = 2 * (lane.in_flight + most) >= allowed || 2 * queue.sent >= queue_limit(peer);
    const bool wants_ack = (filling && 4 * (lane.since_ack_wanted + most) >= allowed) || queue.lost != 0 ||
                           send_pool_.exhausted() || lane.throttle.active();

    Header header = header_for(peer, rail, Kind::data);
    std::array<Outgoing*, greatest_batch> chosen;
    std::size_t count = 0;
    bool fragmented = false; // such a packet goes alone
    for (std::size_t index = 0; count < most && !fragmented; ++index) {
        if (count == queue.lost) index = queue.sent;
        Outgoing& packet = queue.packets[index];
        if (index < queue.sent && packet.state != Outgoing::State::lost) continue;
        const bool fits = peer.overhead() + packet.records_size() <= path.mtu.size();
        if (!fits && count != 0) break;

        fragmented = !fits;
        header.sequence = peer.oldest + static_cast<Sequence>(index);
        ++header.turn;
        if (wants_ack && (count + 1 == most || fragmented)) header.flags |= flag::wants_ack;
        datagrams_[count] = frame(packet, header, count);
        chosen[count++] = &packet;
    }
    if (queue.lost == 0) datagrams_[0].haste = lane.in_flight == 0 ? Haste::leads : Haste::follows;
    const std::size_t taken = fragmented ? send_fragments(peer, rail, *chosen[0], header)
                                         : send_datagrams(peer, rail, std::span(datagrams_).first(count));

    note_batch(peer, rail, header, std::span(chosen).first(count), taken);
    if (fragmented) probe_mtu(peer, rail, taken);
    return taken == count;
}

// Where latency counts most, a message finds nothing outstanding and nothing to hold it back. It then leaves
// first, and is queued afterwards. False if that is not the case.
[[gnu::flatten, gnu::hot]] bool Engine::send_lone(Peer& peer, RecordHeader record, Bytes payload) {
    SendQueue& queue = peer.flow->queue;
    if (!queue.packets.empty() || peer.further || !peer.knows_us || payload.size() > peer.max_payload_ ||
        rails_[0].pacer || peer.flow->lanes[0].throttle.active() || window(peer, 0) <= 2 ||
        send_pool_.exhausted())
        return false;
    queue.make_room();
    Header header = header_for(peer, 0, Kind::data);
    header.sequence = peer.oldest;
    ++header.turn;
    std::byte* const buffer = send_pool_.take();
    std::byte* const records = write(buffer, bytes_of(header));
    copy_bytes(write(records, bytes_of(record)), payload);
    const auto size = static_cast<std::uint16_t>(sizeof record + payload.size());
    const Datagram datagram{{buffer, sizeof header + size}, {}, Haste::leads};
    const std::size_t taken = send_datagrams(peer, 0, {&datagram, 1});

    queue.packets.push_back({buffer, records, Handle::none, size});
    ++outstanding_;
    note_batch(peer, 0, header, std::array{&queue.packets.back()}, taken);
    // It has carried the ack whose timer would otherwise fire for nothing.
    if (Flow& flow = *peer.flow; is_timed_alone(flow)) flow.timer = deadline(flow);
    return true;
}

// `header` is that of the last packet offered.
void Engine::note_batch(Peer& peer, std::size_t rail, const Header& header,
                        std::span<Outgoing* const> offered, std::size_t taken) {
    Flow& flow = *peer.flow;
    Lane& lane = flow.lanes[rail];
    const Path& path = peer.path(rail);
    read_clock();
    for (Outgoing* packet : offered.first(taken)) note_sent(peer, rail, *packet);
    if (taken != 0) {
        note_acknowledged(lane, header);
        if (header.has(flag::wants_ack) && taken == offered.size()) lane.since_ack_wanted = 0;
        lane.window_in_use = 2 * lane.in_flight >= path.window.size();
        lane.throttle.note_sent(now_);
        flow.retry_delay = {};
        // Later packets never put the timeout off.
        if (lane.timeout_at == never || lane.since_ack_wanted == 0) {
            lane.timeout_at = std::min(lane.timeout_at, now_ + timeout(peer, rail));
            schedule(flow, lane.timeout_at);
        }
    }
    if (taken != offered.size()) retry_later(peer, rail);
    if (taken == 1 && path.turn % turns_per_note == 0) [[unlikely]]
        send_note(peer, rail, rails_[rail].link->note(path.route));
}

// A packet with a buffer becomes one piece there; a borrowed one gets its headers from scratch space.
Datagram Engine::frame(const Outgoing& packet, const Header& header, std::size_t slot) {
    if (packet.borrowed()) {
        std::byte* const head = heads_[slot].data();
        return {{head, write(write_head(head, header), bytes_of(packet.piece_header()))},
                {packet.payload, packet.size}};
    }
    const std::size_t overhead = sizeof header + (header.has(flag::introduces) ? sizeof(Address) : 0);
    std::byte* const head = packet.buffer + (packet.payload - packet.buffer) - overhead;
    write_head(head, header);
    return {{head, overhead + packet.size}, {}};
}

// For a packet that was made before the path's MTU fell. All its fragments share one turn.
// Returns 1 once the last has left, and otherwise 0.
[[gnu::noinline]] std::size_t Engine::send_fragments(Peer& peer, std::size_t rail, Outgoing& packet,
                                                     Header header) {
    std::array<std::byte, Link::greatest_mtu> records;
    const Bytes whole = packet.copy_records(records.data());

    const Path& path = peer.path(rail);
    const std::size_t room = path.mtu.size() - peer.overhead() - sizeof(FragmentHeader);
    const std::size_t step = room - room % FragmentHeader::unit;
    const std::size_t count = (whole.size() + step - 1) / step;
    header.kind = Kind::fragment;
    const std::size_t left = count - packet.fragments_sent % count;
    for (std::size_t i = 0; i < left; ++i) {
        // Each resend starts elsewhere, so that a queue too short for them all still lets each through.
        const std::size_t offset = (packet.fragments_sent + i + packet.turn) % count * step;
        const FragmentHeader where{static_cast<std::uint16_t>(offset),
                                   static_cast<std::uint16_t>(whole.size())};
        std::byte* const head = heads_[i].data();
        datagrams_[i] = {{head, write(write_head(head, header), bytes_of(where))},
                         whole.subspan(offset, std::min(step, whole.size() - offset))};
    }
    const std::size_t taken = send_datagrams(peer, rail, std::span(datagrams_).first(left));
    packet.fragments_sent = static_cast<std::uint8_t>((packet.fragments_sent + taken) % count);
    if (taken != 0) peer.flow->retry_delay = {};
    return taken == left ? 1 : 0;
}

std::size_t Engine::send_datagrams(Peer& peer, std::size_t rail, std::span<const Datagram> datagrams) {
    const std::size_t taken = rails_[rail].link->send(peer.path(rail).route, datagrams);
    stats_.packets_sent += taken;
    return taken;
}

void Engine::note_sent(Peer& peer, std::size_t rail, Outgoing& packet) {
    Flow& flow = *peer.flow;
    if (packet.state == Outgoing::State::lost) {
        --flow.queue.lost;
        ++stats_.packets_resent;
        packet.resent = true;
    } else {
        ++flow.queue.sent;
    }
    packet.state = Outgoing::State::in_flight;
    packet.rail = static_cast<std::uint8_t>(rail);
    packet.turn = ++peer.path(rail).turn;
    packet.sent = now_;
    ++flow.lanes[rail].in_flight;
    ++flow.lanes[rail].since_ack_wanted;
    if (auto& pacer = rails_[rail].pacer) pacer->charge(peer.overhead() + packet.records_size(), now_);
}

[[gnu::noinline]] void Engine::retry_later(Peer& peer, std::size_t rail) {
    Flow& flow = *peer.flow;
    flow.retry_delay = std::clamp(2 * flow.retry_delay, least_retry_delay, greatest_retry_delay);
    flow.retry_at = now_ + flow.retry_delay;
    schedule(flow, flow.retry_at);
    // A link that never takes anything must end in an error too.
    if (flow.retry_delay == greatest_retry_delay && flow.lanes[rail].timeout_at == never) ask(peer, rail);
}

bool Engine::send_control(Peer& peer, std::size_t rail, Kind kind, Bytes body) {
    activate(peer);
    return send_control(peer, rail, header_for(peer, rail, kind), body);
}

bool Engine::send_control(Peer& peer, std::size_t rail, const Header& header, Bytes body) {
    Head head;
    const Datagram datagram{{head.data(), write_head(head.data(), header)}, body};
    if (send_datagrams(peer, rail, std::span(&datagram, 1)) == 0) return false;
    // A padded probe may well be too long to arrive.
    if (header.kind != Kind::probe) note_acknowledged(peer.flow->lanes[rail], header);
    return true;
}

bool Engine::send_ack(Peer& peer, std::size_t rail) {
    std::array<std::byte, greatest_window / 8> space;
    Bytes bitmap = peer.flow->early.write_bitmap(space);
    Header header = header_for(peer, rail, Kind::ack);
    for (; bitmap.size() > longest_bitmap; bitmap = bitmap.subspan(longest_bitmap)) {
        Header partial = header;
        partial.flags |= flag::holds_more;
        if (!send_control(peer, rail, partial, bitmap.first(longest_bitmap))) return false;
        header.sequence += 8 * longest_bitmap;
    }
    return send_control(peer, rail, header, bitmap);
}

[[gnu::noinline]] void Engine::send_note(Peer& peer, std::size_t rail, Bytes note) {
    if (!note.empty()) send_control(peer, rail, Kind::note, note);
}

void Engine::send_acks(Peer& peer, Time due_by) {
    Flow& flow = *peer.flow;
    for (std::size_t rail = 0; rail < rails_.size(); ++rail) {
        Lane& lane = flow.lanes[rail];
        if (lane.ack_at == never || lane.ack_at > due_by) continue;
        if (send_ack(peer, rail)) {
            ++stats_.acks_sent;
        } else {
            lane.ack_at = now_ + std::max(settings_.ack_delay, least_retry_delay);
            schedule(flow, lane.ack_at);
        }
    }
}

} // namespace tern::reliable
