// The state of one peer: a little that lasts, and the rest only while packets are on their way.
#pragma once

#include "reliable/network.hpp"
#include "reliable/path.hpp"
#include "reliable/reorder_buffer.hpp"
#include "reliable/send_queue.hpp"
#include "reliable/throttle.hpp"

#include <boost/intrusive/list_hook.hpp>
#include <boost/intrusive/set_hook.hpp>

namespace tern::reliable {

struct Peer;

// The part of a path that matters only while it is in use.
struct Lane {
    Time timeout_at = never; // set while a packet is in flight or a question is open
    Time loss_at = never;    // when an overtaken packet has had its time
    Time ack_at = never;     // set while an acknowledgement is owed
    Duration silence{};      // how long probes have gone unanswered while this process ran

    // A transmission that no packet remembers: one that has been repeated since, or a probe. Its echo is the
    // only measure of a round trip that outlasts the timeout, or of a path that loses every packet.
    Time timed_sent = never;
    Turn timed_turn = 0;

    Throttle throttle;
    std::size_t in_flight = 0;
    std::size_t since_ack_wanted = 0;
    std::size_t unacknowledged = 0; // received
    bool window_in_use = false;
    bool asking = false; // a probe or a close awaits its reply
};

struct Flow {
    using Unlinking = boost::intrusive::link_mode<boost::intrusive::auto_unlink>;

    explicit Flow(BufferPool& pool) : early(pool) {}

    Peer* peer = nullptr;
    std::uint64_t key = 0;
    SendQueue queue;
    ReorderBuffer early;
    std::array<Lane, most_rails> lanes;

    Time retry_at = never; // the link, the pacer or a throttle refused a packet
    Duration retry_delay{};

    // No later than any time above. It is moved back only once it passes, which spares most packets the tree.
    Time timer = never;
    boost::intrusive::set_member_hook<Unlinking> timer_hook;
    boost::intrusive::list_member_hook<Unlinking> ready_hook;
    boost::intrusive::list_member_hook<Unlinking> owing_hook;
};

struct FurtherRails {
    std::array<Path, most_rails - 1> paths;
    Time check_at = Time::min(); // when traffic next prompts a probe of the rails that are out of use
    bool looked_up = false;      // the launcher has been asked for them, which may take a trip to its server
};

struct Peer : Channel {
    enum class State : std::uint8_t { open, closing, closed, dismissed };

    Peer(Engine& owner, PeerId number, Time now) : id(number), engine(owner), last_heard(now) {}

    PeerId id;
    Engine& engine;
    std::unique_ptr<Flow> flow;
    std::unique_ptr<FurtherRails> further;
    Time last_heard;
    Sequence oldest = first_sequence;   // of the packet at the front of the send queue
    Sequence expected = first_sequence; // the next to deliver
    Path first_path;
    std::uint16_t rails_edition = 0; // 0 until the peer has listed its rails
    State state = State::open;
    bool knows_us = false;
    std::uint8_t pressing_epoch = 0;

    [[nodiscard]] bool gone() const { return state >= State::closed; }
    [[nodiscard]] Path& path(std::size_t rail) { return rail == 0 ? first_path : further->paths[rail - 1]; }
    // What precedes the body of each packet to it.
    [[nodiscard]] std::size_t overhead() const { return sizeof(Header) + (knows_us ? 0 : sizeof(Address)); }
};

} // namespace tern::reliable
