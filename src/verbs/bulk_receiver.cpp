#include "verbs/bulk_receiver.hpp"

#include <algorithm>

namespace tern::verbs {
namespace {

// While one window is on the wire, the next ones are being registered and asked for.
constexpr unsigned windows_per_lane = 4;
// Below this, registering costs more than the copies that it saves.
constexpr std::size_t shortest_worthwhile = 64 * KiB;
// Enough for every window in flight to fail on two rails.
constexpr unsigned most_failures = 3 * windows_per_lane;
constexpr unsigned most_connections_in_vain = 2;
constexpr unsigned most_empty_rounds = 4;
// The reply and the datagrams go to different queue pairs, so the reply may overtake the last of them.
constexpr Duration settling_time = 500us;

constexpr Duration pause_when_busy = 5ms;
constexpr Duration shortest_penalty = 100ms;
constexpr Duration longest_penalty = 30s;
constexpr Duration pause_when_overdue = 2min;

} // namespace

// Twice the reads in flight, since a reset may leave its completions behind until the next poll.
BulkReceiver::Inlet::Inlet(Rail& rail)
    : connections(rail, 2 * windows_per_lane * rail.port().context().settings.verbs_queue_pairs,
                  windows_per_lane) {}

BulkReceiver::BulkReceiver(std::span<Rail* const> rails, Registry& registry, BulkClient& client)
    : rails_(rails), context_(rails.front()->port().context()), registry_(registry), client_(client),
      // Packet buffers may have half of the limit, and sends need their share of the rest.
      pinning_budget_(locked_memory_limit() / 4) {
    for (Rail* rail : rails) inlets_.emplace_back(*rail);
}

bool BulkReceiver::Source::busy() const {
    return std::ranges::any_of(
        lanes, [](const Lane& lane) { return lane.windows != 0 || lane.connecting != nullptr; });
}

BulkReceiver::Source* BulkReceiver::source_for(PeerId peer) {
    if (const auto known = sources_.find(peer); known != sources_.end()) return &known->second;
    const Traits theirs = traits_of(client_.address_of(peer).verbs);
    const Port& first = rails_.front()->port();
    const bool by_rc = theirs.rc && first.offers_rc();
    if (!by_rc && !(theirs.ud_zcopy && first.offers_ud_zcopy())) return nullptr;
    return &sources_.emplace(peer, Source{peer, by_rc, std::vector<Lane>(rails_.size())}).first->second;
}

// With several rails, a sender confirms each write by reading.
unsigned BulkReceiver::senders_access() const {
    return IBV_ACCESS_REMOTE_WRITE | (rails_.size() > 1 ? read_remotely : 0);
}

std::size_t BulkReceiver::shortest_transfer() const {
    return std::min(shortest_worthwhile, context_.settings.rndv_net.value_or(shortest_worthwhile));
}

bool BulkReceiver::fetch(PeerId peer, const Fetch& fetch) {
    if (fetch.destination.size() < shortest_transfer()) return false;
    Source* source = source_for(peer);
    if (source == nullptr) return false;
    source->transfers.push_back({fetch, {fetch.destination}});
    advance(*source);
    if (ended_.empty() || ended_.back().receive != fetch.receive) return true;
    ended_.pop_back();
    return false;
}

void BulkReceiver::advance(Source& source) {
    bool blocked = false;
    for (auto transfer = source.transfers.begin(); transfer != source.transfers.end();) {
        while (!blocked && !transfer->rest.empty() && !transfer->abandoned) {
            if (open_window(source, *transfer)) continue;
            blocked = source.busy();
            transfer->abandoned = !blocked;
        }
        if (transfer->windows != 0 || (!transfer->rest.empty() && !transfer->abandoned)) {
            // Windows open in order, so none lies beyond a transfer that has never had one.
            if (!transfer->begun) return;
            ++transfer;
            continue;
        }
        const MutableBytes whole = transfer->fetch.destination;
        std::size_t moved = whole.size();
        for (const MutableBytes gap : transfer->rest)
            moved = std::min(moved, static_cast<std::size_t>(gap.data() - whole.data()));
        if (moved != whole.size()) ++context_.stats.zero_copy_fallbacks;
        ended_.push_back({source.peer, transfer->fetch.receive, moved});
        transfer = source.transfers.erase(transfer);
    }
}

bool BulkReceiver::open_window(Source& source, Transfer& transfer) {
    const Time now = Clock::now();
    for (std::size_t tried = 0; tried < rails_.size(); ++tried) {
        const std::size_t rail = (source.next_lane + tried) % rails_.size();
        Lane& lane = source.lanes[rail];
        const Port& port = rails_[rail]->port();
        if (!port.up() || lane.windows >= windows_per_lane || now < lane.shunned_until) continue;
        try {
            if (!open_window_on(rail, source, transfer)) continue;
            source.next_lane = rail + 1;
            return true;
        } catch (const Error& error) {
            context_.log(LogLevel::info, "{} cannot receive without copying: {}", port.name(), error.what());
            shun(lane, Outcome::broken);
        }
    }
    return false;
}

bool BulkReceiver::open_window_on(std::size_t rail, Source& source, Transfer& transfer) {
    Window window{&source, &transfer, rail};
    Lane& lane = source.lanes[rail];
    const std::size_t chunk_size = bytes_in(std::min(lane.mtu, rails_[rail]->port().mtu()));
    if (source.by_rc ? (window.connection = connection_to(source, rail)) == nullptr
                     : (window.landing = idle_landing(rail)) == nullptr)
        return false;

    // Even a message of one window is shared among the rails.
    const std::size_t share =
        chunks_in(transfer.fetch.destination.size(), rails_.size() * shortest_worthwhile) *
        shortest_worthwhile;
    MutableBytes& gap = transfer.rest.back();
    window.bytes =
        gap.first(std::min({gap.size(), share, context_.settings.rndv_window, pinning_budget_ / 2,
                            source.by_rc ? window.connection->longest : most_chunks * chunk_size}));
    if (pinned_ + window.bytes.size() > pinning_budget_ && source.busy()) return false;
    window.region =
        registry_.cover(rail, window.bytes, source.by_rc ? write_locally | senders_access() : write_locally);
    if (!window.region) return false;

    if (source.by_rc)
        window.connection->hold();
    else
        window.landing->open(window.bytes, window.region->lkey, chunk_size);
    gap = gap.subspan(window.bytes.size());
    if (gap.empty()) transfer.rest.pop_back();
    pinned_ += window.bytes.size();
    transfer.begun = true;
    ++transfer.windows;
    ++lane.windows;
    ask(windows_.emplace(++windows_made_, std::move(window)).first);
    return true;
}

// Null while it is being made, or if there is none to be had.
Connection* BulkReceiver::connection_to(Source& source, std::size_t rail) {
    Lane& lane = source.lanes[rail];
    ConnectionPool& pool = inlets_[rail].connections;
    if (lane.connecting != nullptr || !rails_[rail]->port().offers_rc()) return nullptr;
    if (Connection* made = pool.find(source.peer); made != nullptr && made->pair.sound()) return made;

    const std::uint32_t first_packet = random_bits(24);
    lane.connecting = pool.claim(source.peer);
    if (lane.connecting == nullptr) return nullptr;
    lane.connecting->hold();
    lane.connecting->first_packet = first_packet;
    client_.send_to_mover(source.peer, static_cast<std::uint32_t>(Step::connect), 0,
                          bytes_of(pool.offer(*lane.connecting, static_cast<std::uint32_t>(rail))));
    return nullptr;
}

bool BulkReceiver::connected(PeerId peer, const Handshake& theirs) {
    const auto known = sources_.find(peer);
    if (known == sources_.end() || theirs.rail >= rails_.size()) return false;
    Lane& lane = known->second.lanes[theirs.rail];
    Connection* connection = std::exchange(lane.connecting, nullptr);
    if (connection == nullptr) return false;
    connection->let_go();

    Outcome outcome = theirs.outcome;
    try {
        if (outcome == Outcome::done) {
            const auto terms = inlets_[theirs.rail].connections.establish(*connection, theirs,
                                                                          senders_access(), rails_.size());
            if (!terms) outcome = Outcome::busy;
            if (terms && terms->mtu != theirs.mtu)
                fail(TERN_ERR_UNREACHABLE, "the two ends find different MTUs");
        }
    } catch (const Error& error) {
        context_.log(LogLevel::info, "{} cannot connect: {}", rails_[theirs.rail]->port().name(),
                     error.what());
        outcome = Outcome::broken;
    }
    if (outcome == Outcome::done) {
        ++context_.stats.rc_connections;
        ++lane.connections_in_vain;
    } else {
        ConnectionPool::close(*connection);
        shun(lane, outcome == Outcome::busy ? Outcome::busy : Outcome::broken);
    }
    advance(known->second);
    report_ended();
    return true;
}

Landing* BulkReceiver::idle_landing(std::size_t rail) {
    std::list<Landing>& landings = inlets_[rail].landings;
    if (const auto idle = std::ranges::find_if(landings, &Landing::idle); idle != landings.end())
        return &*idle;
    if (landings.size() >= context_.settings.verbs_queue_pairs) return nullptr;
    return &landings.emplace_back(rails_[rail]->port());
}

void BulkReceiver::ask(Windows::iterator entry) {
    auto& [number, window] = *entry;
    const Fetch& fetch = window.transfer->fetch;
    ScatterRequest record{{static_cast<std::uint64_t>(window.bytes.data() - fetch.destination.data()), 0,
                           static_cast<std::uint32_t>(window.bytes.size()), 0, fetch.send,
                           static_cast<std::uint16_t>(window.rail)}};
    if (window.landing == nullptr) {
        record.request.target = reinterpret_cast<std::uintptr_t>(window.bytes.data());
        record.request.key = window.region->rkey;
        record.request.readable = (senders_access() & read_remotely) != 0 ? 1 : 0;
    } else {
        try {
            record.scatter = window.landing->start_round();
            record.request.key = window.landing->queue_key();
        } catch (const Error&) {
            return close_window(entry, Outcome::broken);
        }
    }
    client_.send_to_mover(window.source->peer, static_cast<std::uint32_t>(Step::request), number,
                          window.landing == nullptr ? bytes_of(record.request) : bytes_of(record));
}

BulkReceiver::Windows::iterator BulkReceiver::awaiting_answer(PeerId peer, std::uint64_t number) {
    const auto entry = windows_.find(number);
    const bool answered = settling_.contains(number) || reads_.contains(number);
    return entry == windows_.end() || entry->second.source->peer != peer || answered ? windows_.end() : entry;
}

bool BulkReceiver::replied(PeerId peer, std::uint64_t number, Reply reply) {
    const auto entry = awaiting_answer(peer, number);
    if (entry == windows_.end()) return false;
    Window& window = entry->second;
    Source& source = *window.source;

    if (reply.outcome == Outcome::too_long)
        source.lanes[window.rail].mtu =
            static_cast<ibv_mtu>(std::clamp<unsigned>(reply.mtu, IBV_MTU_256, IBV_MTU_4096));
    if (window.landing != nullptr && reply.outcome == Outcome::done) {
        window.landing->collect();
        if (window.landing->round_is_full())
            end_round(entry);
        else
            settling_[number] = Clock::now() + settling_time;
    } else {
        close_window(entry, reply.outcome);
    }
    advance(source);
    report_ended();
    return true;
}

void BulkReceiver::end_round(Windows::iterator entry) {
    Window& window = entry->second;
    const std::size_t wanted = window.landing->missing();
    window.landing->end_round();
    const std::size_t missing = window.landing->missing();
    window.empty_rounds = missing == wanted ? window.empty_rounds + 1 : 0;
    if (missing == 0) return close_window(entry, Outcome::done);
    if (window.empty_rounds >= most_empty_rounds) return close_window(entry, Outcome::broken);
    context_.stats.ud_zcopy_packets_repeated += missing;
    ask(entry);
}

void BulkReceiver::close_window(Windows::iterator entry, Outcome outcome) {
    Window& window = entry->second;
    Transfer& transfer = *window.transfer;
    Lane& lane = window.source->lanes[window.rail];
    if (outcome == Outcome::done) {
        (window.landing != nullptr ? context_.stats.ud_zcopy_bytes_received
                                   : context_.stats.rc_bytes_received) += window.bytes.size();
        lane.penalty = {};
        lane.connections_in_vain = 0;
    } else {
        // What the sender gave up on may still be on its way, and must not land later.
        if (window.connection != nullptr && outcome != Outcome::no_memory) window.connection->pair.reset();
        transfer.rest.push_back(window.bytes);
        transfer.abandoned |= outcome == Outcome::no_memory || ++transfer.failures > most_failures;
        // A peer whose host stalls outlasts the adapter's retries, though nothing is wrong with the rail.
        // With no other to turn to, it is tried again: the handshake waits until the peer is back.
        const bool reconnects = window.connection != nullptr && rails_.size() == 1 &&
                                lane.connections_in_vain < most_connections_in_vain;
        if (!reconnects) shun(lane, outcome);
    }
    --transfer.windows;
    --lane.windows;
    release(window);
    windows_.erase(entry);
}

void BulkReceiver::release(Window& window) {
    if (window.landing != nullptr) window.landing->close();
    if (window.connection != nullptr) window.connection->let_go();
    pinned_ -= window.bytes.size();
}

void BulkReceiver::shun(Lane& lane, Outcome outcome) {
    const Time now = Clock::now();
    // Each try of such a rail would cost another deadline.
    if (outcome == Outcome::overdue) lane.shunned_until = now + pause_when_overdue;
    if (now < lane.shunned_until) return;
    if (outcome == Outcome::busy) lane.shunned_until = now + pause_when_busy;
    if (outcome != Outcome::broken) return;
    lane.penalty = std::clamp(2 * lane.penalty, shortest_penalty, longest_penalty);
    lane.shunned_until = now + lane.penalty;
}

bool BulkReceiver::poll(Time now) {
    bool any = !reads_.empty() && advance_reads(now);
    any |= settle(now) || !ended_.empty();
    report_ended();
    return any;
}

bool BulkReceiver::settle(Time now) {
    bool any = false;
    for (auto settling = settling_.begin(); settling != settling_.end();) {
        const auto entry = windows_.find(settling->first);
        Source& source = *entry->second.source;
        Landing& landing = *entry->second.landing;
        if (landing.collect()) settling->second = now + settling_time;
        if (!landing.round_is_full() && now < settling->second) {
            ++settling;
            continue;
        }
        settling = settling_.erase(settling);
        end_round(entry);
        advance(source);
        any = true;
    }
    return any;
}

void BulkReceiver::add_descriptors(std::vector<int>& descriptors) const {
    for (const Inlet& inlet : inlets_) descriptors.push_back(inlet.connections.descriptor());
}

Time BulkReceiver::arm(Time now) {
    for (Inlet& inlet : inlets_) inlet.connections.arm(now);
    Time earliest = ended_.empty() ? never : now;
    for (const auto& [number, until] : settling_) earliest = std::min(earliest, until);
    for (const auto& [number, loan] : reads_)
        earliest = std::min(earliest, windows_.at(number).read_deadline);
    return earliest;
}

void BulkReceiver::report_ended() {
    while (!ended_.empty()) {
        const Ended ended = ended_.front();
        ended_.pop_front();
        client_.fetched(ended.peer, ended.receive, ended.moved);
    }
}

void BulkReceiver::forget(PeerId peer) {
    const auto known = sources_.find(peer);
    if (known == sources_.end()) return;
    for (Lane& lane : known->second.lanes)
        if (lane.connecting != nullptr) lane.connecting->let_go();
    for (Inlet& inlet : inlets_)
        if (Connection* connection = inlet.connections.find(peer)) ConnectionPool::close(*connection);
    for (auto entry = windows_.begin(); entry != windows_.end();) {
        if (entry->second.source->peer != peer) {
            ++entry;
            continue;
        }
        release(entry->second);
        settling_.erase(entry->first);
        reads_.erase(entry->first);
        entry = windows_.erase(entry);
    }
    std::erase_if(ended_, [&](const Ended& ended) { return ended.peer == peer; });
    sources_.erase(known);
}

} // namespace tern::verbs
