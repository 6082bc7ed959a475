// An endpoint's shared-memory transport: its segment, its door, and its channels to local peers.
#pragma once

#include "base/context.hpp"
#include "shm/channel.hpp"

#include <boost/container/static_vector.hpp>

#include <deque>
#include <unordered_map>

namespace tern::shm {

class Hub {
public:
    Hub(Context& context, const Address& own, RecordSink& sink);

    // Made on first use. It takes no record until the peer has answered its door.
    Channel& channel(PeerId peer);

    // Delivers what has arrived, and says whether anything had. `sink` is the constructor's, by its own type;
    // its `bool consume(PeerId, RecordHeader, Bytes)` returns false when the next record can wait.
    template <typename Sink>
    [[gnu::always_inline]] bool poll(Sink& sink) {
        bool progressed = false;
        for (Feed& feed : feeds_) progressed |= drain(feed, sink, records_per_poll);
        if (std::uint32_t word = 0; inbox_.peek(word) || has_chores_) [[unlikely]]
            progressed |= poll_slowly();
        return progressed;
    }

    // Several times a second: finds dead peers, and evicts idle rings.
    void tick();

    // Before a sleep: makes the next record ring the doorbell. The caller polls once more.
    void arm();
    void disarm() { segment().asleep.store(false, std::memory_order_relaxed); }
    // What a sleeper waits on. They change as doors are called at.
    void add_descriptors(std::vector<int>& descriptors) const;

    std::atomic<bool>& attending() { return segment().attending; }

    // For the helper thread, which needs no lock for these. Peers take the endpoint for dead once the thread
    // that started the pulse stops it, or dies.
    void start_pulse() {
        segment().pulse.try_lock();
        beating_ = true;
    }
    void stop_pulse() { segment().pulse.unlock(); }
    [[nodiscard]] int listener() const { return door_.listener(); }
    void answer_door() const { door_.answer(segment_.memory); }

private:
    // A private ring that a peer writes.
    struct Feed {
        RingReader reader;
        Channel* channel;
        Position head_at_tick = 0;
        bool replied = true; // since the last tick
        bool left = false;
    };

    struct Call {
        Channel* channel;
        Visit visit;
    };

    struct Sentence {
        Channel* channel;
        std::string fate;
    };

    static constexpr std::size_t records_per_poll = 256;
    static constexpr std::size_t whole_ring = Ring::capacity / Ring::slot + 1;

    template <typename Sink>
    [[gnu::always_inline]] bool drain(Feed& feed, Sink& sink, std::size_t budget) {
        Channel& channel = *feed.channel;
        for (std::size_t count = 0; count < budget; ++count) {
            std::uint32_t word = 0;
            const bool in_ring = feed.reader.peek(word);
            const bool in_line = channel.reply_.peek(feed.reader.head(), word);
            if (!in_ring && !in_line) return count != 0;

            const Record record = in_line ? channel.reply_.front(word) : feed.reader.front(word);
            bool hungry = true;
            if (record.header.kind() >= RecordKind::shm_hello) [[unlikely]]
                obey(channel, record);
            else
                hungry = sink.consume(channel.peer_, record.header, record.payload);

            if (in_line) {
                channel.reply_.pop();
                feed.replied = true;
            } else if (feed.reader.pop(record) && channel.segment_) {
                channel.wake();
            }
            if (!hungry) break;
        }
        return true;
    }

    bool poll_slowly();
    bool drain_inbox(std::size_t budget);
    void identify_sender(const Record& record);
    void obey(Channel& channel, const Record& record);
    Feed& feed_of(const Channel& channel);
    void finish_feed(Channel& channel);
    void close_feeds();
    bool advance_calls();
    bool advance(Call& call);
    void condemn(Channel& channel, std::string fate);
    void bury(Channel& channel, std::string_view fate);

    [[nodiscard]] Segment& segment() const { return *segment_.mapping; }

    boost::container::static_vector<Feed, Segment::ring_count> feeds_;
    OwnSegment segment_;
    RingReader inbox_;
    bool has_chores_ = false; // calls, burials, or feeds to close

    Context& context_;
    const Address& own_;
    RecordSink& sink_;
    Door door_;
    std::atomic<bool> beating_ = false;
    std::unordered_map<EndpointId, Channel> channels_;
    Channel* inbox_sender_ = nullptr;
    std::deque<Call> calls_;
    std::vector<Sentence> condemned_;
};

} // namespace tern::shm
