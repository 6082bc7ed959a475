// An endpoint's shared-memory transport: its segment, its door, and its channels to local peers.
#pragma once

#include "base/context.hpp"
#include "shm/channel.hpp"

#include <boost/container/static_vector.hpp>

#include <algorithm>
#include <deque>
#include <unordered_map>

namespace tern::shm {

class Hub {
public:
    Hub(Context& context, const Address& own, RecordSink& sink);

    [[nodiscard]] Segment& segment() const { return *segment_.mapping; }

    // Made on first use. It takes no record until the peer has answered its door.
    Channel& channel(PeerId peer);

    // Delivers what has arrived, and says whether anything had. `sink` is the constructor's, by its own type;
    // its `bool consume(PeerId, RecordHeader, Bytes)` returns false when the next record can wait, and
    // `awaited_from(PeerId, most)` counts the messages from that peer that the program wants next.
    template <typename Sink>
    bool poll(Sink& sink) {
        bool progressed = false;
        for (auto feed = feeds_.begin(); feed != feeds_.end(); ++feed) {
            if (!drain(*feed, sink)) continue;
            progressed = true;
            // The program has what it wanted. Others' long messages would now be copied twice, so they stay
            // in their rings, and go first next time.
            if (awaited_.size() > Ring::packed_payload) {
                std::rotate(feeds_.begin(), std::next(feed), feeds_.end());
                break;
            }
        }
        if (std::uint32_t word = 0; inbox_.peek(word) || has_chores_) [[unlikely]]
            progressed |= poll_slowly();
        return progressed;
    }

    // For a spin loop. If the last record was all that the program wanted, another like it probably comes
    // next. Polling its lines as well brings its payload over together with its flag, not after it.
    void anticipate() const {
        for (std::size_t offset = 0; offset < awaited_.size(); offset += cache_line)
            prefetch_to_read(awaited_.data() + cache_line + offset);
    }

    // For a spin loop too. A reader on the heels of a stream takes each line away from the writer, who is
    // still filling it; one that has caught up therefore falls behind again.
    void fall_behind() {
        for (; lag_ != 0; --lag_) relax();
    }

    // Whether a poll makes system calls, to see if a peer has answered its door. That peer may need this
    // core.
    [[nodiscard]] bool is_calling() const { return has_chores_; }

    // Several times a second: finds dead peers, and evicts idle rings.
    void tick();

    // Before a sleep: makes the next record ring the doorbell. The caller polls once more.
    void arm();
    void disarm() { segment().asleep.store(false, std::memory_order_relaxed); }
    // What a sleeper waits on. They change as doors are called at.
    void add_descriptors(std::vector<int>& descriptors) const;

    // For the helper thread, which needs no lock for these. Peers take the endpoint for dead once the thread
    // that started the pulse stops it, or dies.
    void start_pulse() {
        segment().pulse.try_lock();
        beating_ = true;
    }
    void stop_pulse() {
        segment().closed = true;
        segment().pulse.unlock();
    }
    [[nodiscard]] int listener() const { return door_.listener(); }
    // False if a caller could not be served, and so the listener is still readable.
    bool answer_door();

private:
    // A private ring that a peer writes.
    struct Feed {
        RingReader reader;
        Channel* channel;
        Stem stem{};
        Position head_at_tick = 0;
        bool replied = true; // since the last tick
        bool left = false;
    };

    struct Call {
        Channel* channel;
        Visit visit;
        Time gives_up = never;
    };

    struct Sentence {
        Channel* channel;
        std::string fate;
    };

    static constexpr std::size_t most_awaited = Trays::longest_for_ring;
    static constexpr std::size_t shortest_stream = 6;
    static constexpr std::size_t longest_lag = 24;
    static constexpr std::size_t bytes_per_poll = Ring::capacity / 4;
    static constexpr std::size_t records_per_poll = 256;
    static constexpr std::size_t whole_ring = Ring::capacity / Ring::slot + 1;

    template <typename Sink>
    bool drain(Feed& feed, Sink& sink) {
        std::uint32_t word = 0;
        const bool in_ring = feed.reader.peek(word);
        if (!feed.channel->reply_.peek(feed.reader.head(), word)) {
            if (in_ring) drain_ring(feed, sink, word);
            return in_ring;
        }
        hand_over(*feed.channel, sink, feed.channel->reply_.front(word));
        feed.channel->reply_.pop();
        feed.replied = true;
        awaited_ = {};
        return true;
    }

    // Stops early if the reply line holds the next record. Where it can, it takes the step to the next record
    // from a branch and not from the header, so that the processor runs ahead and its misses overlap.
    template <typename Sink>
    [[gnu::noinline, gnu::flatten]] void drain_ring(Feed& feed, Sink& sink, std::uint32_t word) {
        Channel& channel = *feed.channel;
        RingReader& reader = feed.reader;
        const Position stop = reader.head() + bytes_per_poll;
        std::uint32_t repeated_word = 0;
        std::size_t step = 0;
        for (bool hungry = true, made_room = false;;) {
            if (Stem::is_brief(word)) [[likely]] {
                Record record = feed.stem.expand(reader.slot(), word);
                hungry = sink.consume(channel.peer_, record.header, record.payload);
                made_room = reader.skip(Ring::slot);
            } else {
                Record record = reader.front(word);
                if (Stem::applies_to(record.header)) feed.stem.remember(record.header);
                hungry = hand_over(channel, sink, record);
                if (word != repeated_word || step == 0) [[unlikely]] {
                    step = reader.footprint(record);
                    repeated_word = record.payload.size() <= Ring::packed_payload ? word : 0;
                }
                made_room = reader.skip(step);
                awaited_ = {reader.slot(), hungry ? 0 : std::min(record.payload.size(), most_awaited)};
            }
            if (made_room && channel.segment_) [[unlikely]]
                channel.wake();
            if (!hungry || reader.head() >= stop) return;
            if (!reader.peek(word)) break;
            if (channel.reply_.peek(reader.head(), word)) return;
        }
        // A turn takes about as long as the writer needs for a record, or for four brief ones.
        const std::size_t coming = sink.awaited_from(channel.peer_, longest_lag);
        if (coming >= shortest_stream) lag_ = step == 0 ? coming / 4 : coming;
    }

    template <typename Sink>
    bool hand_over(Channel& channel, Sink& sink, Record record) {
        if (record.header.kind() < RecordKind::shm_hello) [[likely]]
            return sink.consume(channel.peer_, record.header, record.payload);
        obey(channel, record.header, record.payload);
        return true;
    }

    bool poll_slowly();
    bool drain_inbox(std::size_t budget);
    void identify_sender(const Record& record);
    void obey(Channel& channel, RecordHeader header, Bytes payload);
    Feed& feed_of(const Channel& channel);
    void finish_feed(Channel& channel);
    void close_feeds();
    bool advance_calls();
    bool advance(Call& call);
    void condemn(Channel& channel, std::string fate);
    void bury(Channel& channel, std::string_view fate);

    boost::container::static_vector<Feed, Segment::ring_count> feeds_;
    Bytes awaited_;
    std::size_t lag_ = 0;
    OwnSegment segment_;
    RingReader inbox_;
    bool has_chores_ = false; // calls, burials, or feeds to close

    Context& context_;
    const Address& own_;
    RecordSink& sink_;
    Door door_;
    std::atomic<bool> beating_ = false;
    std::atomic<bool> door_was_stuck_ = false;
    std::unordered_map<EndpointId, Channel> channels_;
    Channel* inbox_sender_ = nullptr;
    std::deque<Call> calls_;
    std::vector<Sentence> condemned_;
};

} // namespace tern::shm
