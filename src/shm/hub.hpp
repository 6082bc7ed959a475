// An endpoint's shared-memory transport: its segment, its door, and its channels to local peers.
#pragma once

#include "base/context.hpp"
#include "shm/channel.hpp"
#include "shm/run.hpp"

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
    // its `bool consume(PeerId, RecordHeader, Bytes)` returns false when the next record can wait,
    // `consume_run` does the same for many at once, and `awaited_from(PeerId, most)` counts the messages from
    // that peer that the program wants next.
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

    // At the start of a wait.
    void clear_the_way() {
        for (Feed& feed : feeds_) feed.channel->clear_the_way();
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

    // What taking one record, or a run of them, comes to.
    struct Step {
        std::size_t footprint;
        bool hungry;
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

    static constexpr std::size_t most_awaited = 4 * KiB;
    static constexpr std::size_t shortest_stream = 6;
    static constexpr std::size_t longest_stream = 64;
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

    // Stops early if the reply line holds the next record.
    template <typename Sink>
    [[gnu::noinline, gnu::flatten]] void drain_ring(Feed& feed, Sink& sink, std::uint32_t word) {
        Channel& channel = *feed.channel;
        RingReader& reader = feed.reader;
        Position stop = reader.head() + bytes_per_poll;
        std::uint32_t last_word = 0;
        for (bool tries_runs = true;;) {
            Step step{};
            if (word == last_word && tries_runs && Run::may_start_with(word)) {
                step = Stem::is_brief(word) ? take_run<true>(feed, sink, word, stop)
                                            : take_run<false>(feed, sink, word, stop);
                tries_runs = step.footprint != 0;
                if (!tries_runs) continue;
                awaited_ = {};
            } else if (Stem::is_brief(word)) {
                Record record = feed.stem.expand(reader.slot(), word);
                step = {Ring::slot, sink.consume(channel.peer_, record.header, record.payload)};
            } else {
                Record record = reader.front(word);
                if (Stem::applies_to(record.header)) feed.stem.remember(record.header);
                // The caller may be waiting to fill that tray again.
                if (record.header.kind() == RecordKind::shm_tray) stop = reader.head();
                step = {reader.footprint(record), hand_over(channel, sink, record)};
                awaited_ = {feed.reader.ring().at(reader.head() + step.footprint),
                            step.hungry ? 0 : std::min(record.payload.size(), most_awaited)};
            }
            if (reader.skip(step.footprint) && channel.segment_) [[unlikely]]
                channel.wake();
            if (!step.hungry || reader.head() >= stop) return;
            last_word = word;
            if (!reader.peek(word)) break;
            if (channel.reply_.peek(reader.head(), word)) return;
        }
        if (Stem::is_brief(last_word)) return;
        // A turn takes about as long as the writer needs for two records.
        const std::size_t coming = sink.awaited_from(channel.peer_, longest_stream);
        if (coming >= shortest_stream) lag_ = coming / 2;
    }

    template <bool brief, typename Sink>
    [[gnu::noinline, gnu::flatten]] static Step take_run(const Feed& feed, Sink& sink, std::uint32_t word,
                                                         Position stop) {
        Run run(feed.reader, feed.channel->reply_, word, stop);
        const bool hungry = sink.consume_run(feed.channel->peer_, [&run, stem = feed.stem](auto take) {
            return run.offer([&](const std::byte* place) {
                return take(brief ? stem.expand(place, run.word()) : run.record_at(place));
            });
        });
        return {run.footprint(), hungry};
    }

    template <typename Sink>
    bool hand_over(Channel& channel, Sink& sink, Record record) {
        if (record.header.kind() < RecordKind::shm_hello) [[likely]]
            return sink.consume(channel.peer_, record.header, record.payload);
        return obey(channel, record.header, record.payload);
    }

    bool poll_slowly();
    bool drain_inbox(std::size_t budget);
    void identify_sender(const Record& record);
    bool obey(Channel& channel, RecordHeader header, Bytes payload);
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
