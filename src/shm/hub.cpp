#include "shm/hub.hpp"

#include "base/error.hpp"

#include <algorithm>

namespace tern::shm {
namespace {

// Each call in progress holds a descriptor.
constexpr std::size_t calls_at_once = 16;

// Polling this many idle rings costs too little to evict them.
constexpr std::size_t rings_kept = 4;

constexpr const char* peer_died = "has exited without closing its endpoint";

// Delivers without stopping early, off the path of a small message.
struct GreedySink {
    RecordSink& sink;

    static std::size_t awaited_from(PeerId /*peer*/, std::size_t /*most*/) { return 0; }
    static bool consume_run(PeerId /*peer*/, auto /*offer*/) { return true; }
    bool consume(PeerId peer, RecordHeader header, Bytes payload) {
        sink.receive(peer, header, payload);
        return true;
    }
};

} // namespace

Hub::Hub(Context& context, const Address& own, RecordSink& sink)
    : segment_(own.key), inbox_(segment().inbox.ring), context_(context), own_(own), sink_(sink), door_(own) {
}

Channel& Hub::channel(PeerId peer) {
    const Address& address = sink_.address_of(peer);
    const auto [entry, made] = channels_.try_emplace(address.id(), own_, door_, peer, address.id());
    if (made) {
        calls_.push_back({&entry->second, Visit(address)});
        has_chores_ = true;
    }
    return entry->second;
}

bool Hub::poll_slowly() {
    close_feeds();
    bool progressed = drain_inbox(records_per_poll);
    progressed |= advance_calls();
    while (!condemned_.empty()) {
        const Sentence sentence = std::move(condemned_.back());
        condemned_.pop_back();
        bury(*sentence.channel, sentence.fate);
        progressed = true;
    }
    close_feeds();
    has_chores_ = !calls_.empty();
    return progressed;
}

bool Hub::drain_inbox(std::size_t budget) {
    std::size_t count = 0;
    for (std::uint32_t word = 0; count < budget && inbox_.peek(word); ++count) {
        const Record record = inbox_.front(word);
        const RecordKind kind = record.header.kind();
        if (kind == RecordKind::shm_hello || kind == RecordKind::shm_from) {
            identify_sender(record);
        } else if (inbox_sender_ != nullptr && !inbox_sender_->buried_) {
            finish_feed(*inbox_sender_);
            if (kind > RecordKind::shm_hello)
                obey(*inbox_sender_, record.header, record.payload);
            else
                sink_.receive(inbox_sender_->peer_, record.header, record.payload);
        }
        inbox_.pop(record);
    }
    return count != 0;
}

void Hub::identify_sender(const Record& record) {
    inbox_sender_ = nullptr;
    Bytes payload = record.payload;
    if (const auto address = take<Address>(payload)) {
        try {
            inbox_sender_ = &channel(sink_.introduce(*address));
        } catch (const Error& error) {
            context_.log(LogLevel::warn, "ignoring a sender: {}", error.what());
        }
    } else if (const auto known = channels_.find(EndpointId{record.header.tag}); known != channels_.end()) {
        inbox_sender_ = &known->second;
    }
}

// A record about the transport itself. It may come from within drain(), so it leaves the list of feeds alone
// unless it came by the inbox, as shm_enter must.
bool Hub::obey(Channel& channel, RecordHeader header, Bytes payload) {
    const auto in_tray =
        header.kind() == RecordKind::shm_tray ? channel.trays_.open({header, payload}) : std::nullopt;
    if (in_tray) {
        const bool hungry = sink_.receive(channel.peer_, in_tray->header, in_tray->payload);
        channel.trays_.keep(header.data);
        return hungry;
    }
    if (header.kind() == RecordKind::shm_evict) {
        channel.leave_ring();
    } else if (header.kind() == RecordKind::shm_leave && channel.sends_by_ring_) {
        feed_of(channel).left = has_chores_ = true;
    } else if (header.kind() == RecordKind::shm_enter && !channel.sends_by_ring_ &&
               header.data < Segment::ring_count && feeds_.size() < Segment::ring_count) {
        if (header.tag < Segment::line_count) channel.attach_line(segment(), header.tag, false);
        feeds_.push_back({RingReader(segment().rings[header.data]), &channel});
        channel.sends_by_ring_ = true;
        ++context_.stats.shm_rings_opened;
    } else {
        condemn(channel, "sent a malformed record");
    }
    return true;
}

Feed& Hub::feed_of(const Channel& channel) { return *std::ranges::find(feeds_, &channel, &Feed::channel); }

// Whatever is in the ring of a sender that has left it, or died, comes first.
void Hub::finish_feed(Channel& channel) {
    if (!channel.sends_by_ring_) return;
    Feed& feed = feed_of(channel);
    GreedySink sink{sink_};
    // A live sender's ring ends with shm_leave, and a dead one's cannot grow.
    while (!feed.left && drain(feed, sink)) {
    }
    feed.left = true;
    close_feeds();
}

void Hub::close_feeds() {
    for (auto feed = feeds_.begin(); feed != feeds_.end();) {
        if (!feed->left) {
            ++feed;
            continue;
        }
        auto& ring = static_cast<Segment::PrivateRing&>(feed->reader.ring());
        feed->channel->sends_by_ring_ = false;
        feed = feeds_.erase(feed);
        outlook_ = {};
        discard(ring);
        segment().inbox.rings_taken &= ~(1U << (&ring - segment().rings.data()));
    }
}

bool Hub::advance_calls() {
    bool progressed = false;
    for (std::size_t index = 0; index < std::min(calls_.size(), calls_at_once);) {
        if (advance(calls_[index])) {
            calls_.erase(calls_.begin() + static_cast<std::ptrdiff_t>(index));
            progressed = true;
        } else {
            ++index;
        }
    }
    // Peers are probably calling too, and this thread has the core that the helper would need.
    if (!calls_.empty() && beating_) answer_door();
    return progressed;
}

// Returns whether the call is over.
bool Hub::advance(Call& call) {
    Channel& channel = *call.channel;
    try {
        const Visit::Outcome outcome = call.visit.advance();
        if (outcome == Visit::Outcome::pending) return false;
        if (outcome == Visit::Outcome::answered) {
            channel.segment_ = map_segment(call.visit.memory(), sink_.address_of(channel.peer_).key);
            channel.process_ = call.visit.process();
        }
        if (!channel.segment_) condemn(channel, peer_absent);
    } catch (const Error& error) {
        // A shortage, as of descriptors, may pass.
        const Time now = Clock::now();
        if (error.result() == TERN_ERR_SYSTEM && call.gives_up == never) {
            call.gives_up = now + context_.settings.peer_timeout;
            context_.log(LogLevel::warn, "{}; trying again to reach rank {}", error.what(),
                         static_cast<std::uint32_t>(channel.peer_));
        }
        if (error.result() == TERN_ERR_SYSTEM && now < call.gives_up) return false;
        condemn(channel, fmt::format("is out of reach: {}", error.what()));
    }
    return true;
}

void Hub::condemn(Channel& channel, std::string fate) {
    if (std::exchange(channel.condemned_, true)) return;
    condemned_.push_back({&channel, std::move(fate)});
    has_chores_ = true;
}

// What a peer sent before it died is still delivered.
void Hub::bury(Channel& channel, std::string_view fate) {
    drain_inbox(whole_ring);
    finish_feed(channel);
    sink_.lose(channel.peer_, fate);
    channel.disconnect();
}

void Hub::tick() {
    for (auto& [id, channel] : channels_)
        if (!channel.condemned_ && channel.has_died())
            condemn(channel, channel.segment_->closed ? peer_closed : peer_died);

    for (Feed& feed : feeds_) {
        const bool idle = !feed.replied && feed.head_at_tick == feed.reader.head();
        if (idle && feeds_.size() > rings_kept)
            feed.channel->try_send(RecordHeader::make(RecordKind::shm_evict, 0), {});
        feed.head_at_tick = feed.reader.head();
        feed.replied = false;
    }
}

bool Hub::answer_door() {
    if (door_.answer(segment_.memory)) return true;
    if (!door_was_stuck_.exchange(true))
        Log::report(
            "tern: a local peer is kept waiting, as this process has too many open files (see ulimit -n)\n");
    return false;
}

void Hub::arm() {
    door_.silence();
    segment().asleep = true;
}

void Hub::add_descriptors(std::vector<int>& descriptors) const {
    descriptors.push_back(door_.bell());
    for (std::size_t index = 0; index < std::min(calls_.size(), calls_at_once); ++index)
        descriptors.push_back(calls_[index].visit.descriptor());
}

} // namespace tern::shm
