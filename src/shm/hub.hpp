// An endpoint's shared-memory transport: its segment, its door, and its channels to local peers.
#pragma once

#include "base/context.hpp"
#include "shm/feed.hpp"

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

    // Delivers what has arrived, and says whether anything had. `sink` is the constructor's, by its own type,
    // as Feed::drain needs it.
    template <typename Sink>
    bool poll(Sink& sink) {
        bool progressed = false;
        for (auto feed = feeds_.begin(); feed != feeds_.end(); ++feed) {
            if (!drain(*feed, sink)) continue;
            progressed = true;
            // The program has what it wanted. Others' long messages would now be copied twice, so they stay
            // in their rings, and go first next time.
            if (outlook_.awaited.size() > Ring::packed_payload) {
                std::rotate(feeds_.begin(), std::next(feed), feeds_.end());
                break;
            }
        }
        if (std::uint32_t word = 0; inbox_.peek(word) || has_chores_) [[unlikely]]
            progressed |= poll_slowly();
        return progressed;
    }

    // For a spin loop.
    Outlook& outlook() { return outlook_; }

    // At the start of a wait.
    void clear_the_way() {
        for (Feed& feed : feeds_) feed.channel->clear_the_way();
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
    struct Call {
        Channel* channel;
        Visit visit;
        Time gives_up = never;
    };

    struct Sentence {
        Channel* channel;
        std::string fate;
    };

    static constexpr std::size_t records_per_poll = 256;
    static constexpr std::size_t whole_ring = Ring::capacity / Ring::slot + 1;

    template <typename Sink>
    bool drain(Feed& feed, Sink& sink) {
        return feed.drain(sink, outlook_, [this](Channel& channel, Record record) {
            return obey(channel, record.header, record.payload);
        });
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
    Outlook outlook_;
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
