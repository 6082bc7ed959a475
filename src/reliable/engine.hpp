// What stands behind a Network. Each group of members has a source file of its own.
#pragma once

#include "reliable/burst.hpp"
#include "reliable/pacer.hpp"
#include "reliable/peer.hpp"

#include <boost/intrusive/list.hpp>
#include <boost/intrusive/set.hpp>
#include <boost/unordered/unordered_flat_map.hpp>

#include <deque>

namespace tern::reliable {

class Engine {
public:
    // ---- network.cpp: peers and polling ----

    Engine(Context& context, const Address& own, std::vector<std::unique_ptr<Link>> links, RecordSink& sink,
           Time (*clock)());

    Peer& peer(PeerId id);
    bool poll();
    void flush() {
        if (burst_.active() || !ready_.empty()) flush_ready();
    }
    bool take_held() { return std::exchange(held_, false); }
    Time arm();
    [[nodiscard]] std::vector<int> descriptors() const;
    [[nodiscard]] bool settled() const { return outstanding_ == 0; }

    // ---- paths.cpp: rails ----

    [[nodiscard]] Bytes rail_list() const { return rails_.size() > 1 ? bytes_of(own_rails_) : Bytes(); }
    RailFinder find_rails;

    // ---- send.cpp: records into packets ----

    bool send(Peer& peer, RecordHeader header, Bytes payload, Departure departure);
    std::size_t stream(Peer& peer, Handle handle, Bytes bytes, Custody custody);
    void depart(Peer& peer, Departure departure);
    void give_back(Peer& peer, Handle handle);

    // ---- liveness.cpp: silence and closing ----

    void watch(Peer& peer);
    void start_closing();
    [[nodiscard]] bool closed() const { return closing_peers_ == 0; }

private:
    static constexpr std::size_t greatest_batch = 64;

    struct Rail {
        std::unique_ptr<Link> link;
        LinkTraits traits;
        std::optional<Pacer> pacer;
        std::uint16_t share = 0; // of its capacity: the window that each peer is given
        bool up = true;
    };

    enum class Verdict : std::uint8_t { silent, refused };

    struct Loss {
        PeerId peer;
        std::string reason;
    };

    struct ByTimer {
        bool operator()(const Flow& left, const Flow& right) const { return left.timer < right.timer; }
    };

    template <auto Hook>
    using HookOf =
        boost::intrusive::member_hook<Flow, std::remove_cvref_t<decltype(std::declval<Flow>().*Hook)>, Hook>;
    using Uncounted = boost::intrusive::constant_time_size<false>;

    // ---- network.cpp ----

    Time read_clock() { return now_ = clock_(); }
    Flow& activate(Peer& peer) { return peer.flow ? *peer.flow : start_flow(peer); }
    Flow& start_flow(Peer& peer);
    void retire(Flow& flow);
    void make_ready(Flow& flow) {
        if (!flow.ready_hook.is_linked()) ready_.push_back(flow);
    }
    void flush_ready();
    void tend(bool woken);

    // ---- send.cpp ----

    [[nodiscard]] std::size_t queue_limit(Peer& peer) const;
    [[nodiscard]] bool has_room(Peer& peer, Custody custody) const;
    void open_packet(Peer& peer, std::size_t least_room);
    static void seal(Peer& peer);
    std::size_t queue_piece(Peer& peer, Handle handle, Bytes bytes, Custody custody);
    [[nodiscard]] std::size_t most_held(Peer& peer, std::size_t record_size, Departure departure) const;

    // ---- transmit.cpp: packets onto links ----

    [[nodiscard]] Header header_for(Peer& peer, std::size_t rail, Kind kind) const;
    std::byte* write_head(std::byte* to, const Header& header) const;
    [[nodiscard]] std::size_t window(Peer& peer, std::size_t rail) const;
    [[nodiscard]] Duration timeout(Peer& peer, std::size_t rail) const;
    [[nodiscard]] std::size_t batch(Peer& peer, std::size_t rail) const;
    void transmit(Peer& peer);
    std::size_t pace(Peer& peer, std::size_t rail, std::size_t most);
    bool send_batch(Peer& peer, std::size_t rail, std::size_t most);
    Datagram frame(const Outgoing& packet, const Header& header, std::size_t slot);
    std::size_t send_fragments(Peer& peer, std::size_t rail, Outgoing& packet, Header header);
    std::size_t send_datagrams(Peer& peer, std::size_t rail, std::span<const Datagram> datagrams);
    bool send_lone(Peer& peer, RecordHeader record, Bytes payload);
    void note_batch(Peer& peer, std::size_t rail, const Header& header, std::span<Outgoing* const> offered,
                    std::size_t taken);
    void note_sent(Peer& peer, std::size_t rail, Outgoing& packet);
    void retry_later(Peer& peer, std::size_t rail);
    bool send_control(Peer& peer, std::size_t rail, Kind kind, Bytes body = {});
    bool send_control(Peer& peer, std::size_t rail, const Header& header, Bytes body);
    bool send_ack(Peer& peer, std::size_t rail);
    void send_note(Peer& peer, std::size_t rail, Bytes note);
    void send_acks(Peer& peer, Time due_by);

    // ---- receive.cpp: packets into records ----

    void receive(std::size_t rail, Bytes datagram);
    Peer* identify(const Packet& packet);
    void receive_data(Peer& peer, std::size_t rail, const Packet& packet);
    void receive_out_of_order(Peer& peer, std::size_t rail, const Packet& packet);
    void owe_ack(Flow& flow, std::size_t rail, Duration delay);
    void note_pressing(Peer& peer);
    void share_capacity();

    // ---- acknowledge.cpp: what arrived, and what was lost ----

    void acknowledge(Peer& peer, std::size_t rail, const Header& header, Bytes bitmap);
    bool acknowledge_lone(Peer& peer, const Header& header);
    void acknowledge_any(Peer& peer, std::size_t rail, const Header& header, Bytes bitmap);
    void note_arrived(Peer& peer, Outgoing& packet);
    void detect_losses(Peer& peer, std::size_t rail);
    static void mark_lost(Flow& flow, Outgoing& packet);

    // ---- timers.cpp ----

    void schedule(Flow& flow, Time time) {
        if (time < flow.timer) set_timer(flow, time);
    }
    // The only timer can change in place.
    [[nodiscard]] bool is_timed_alone(const Flow& flow) const {
        return flow.timer_hook.is_linked() && &*timers_.begin() == &flow &&
               std::next(timers_.begin()) == timers_.end();
    }
    void set_timer(Flow& flow, Time time) {
        if (time != never && is_timed_alone(flow))
            flow.timer = time;
        else
            move_timer(flow, time);
    }
    void move_timer(Flow& flow, Time time);
    [[nodiscard]] Time next_timer() const { return timers_.empty() ? never : timers_.begin()->timer; }
    [[nodiscard]] Time deadline(const Flow& flow) const {
        Time time = flow.retry_at;
        for (const Lane& lane : std::span(flow.lanes).first(rails_.size()))
            time = std::min({time, lane.timeout_at, lane.loss_at, lane.ack_at});
        return time;
    }
    void reschedule(Flow& flow);
    void run_timers();
    void start_timeout(Peer& peer, std::size_t rail);
    void time_out(Peer& peer, std::size_t rail);

    // ---- paths.cpp: routes, rails and MTUs ----

    void open_path(Peer& peer, std::size_t rail, const Contact& contact);
    void size_packets(Peer& peer);
    [[nodiscard]] bool usable(Peer& peer, std::size_t rail) const;
    [[nodiscard]] std::optional<std::size_t> first_usable(Peer& peer) const;
    [[nodiscard]] std::optional<std::size_t> choose_rail(Peer& peer, unsigned refused) const;
    void send_probe(Peer& peer, std::size_t rail, std::size_t padded_size = 0);
    void probe_mtu(Peer& peer, std::size_t rail, std::size_t packets);
    void check_rails(Peer& peer);
    void look_up_rails(Peer& peer);
    void learn_rails(Peer& peer, const RailList& list);
    void receive_probe(Peer& peer, std::size_t rail, const Packet& packet);
    void receive_answer(Peer& peer, std::size_t rail, const RailList& list);
    void fail_over(Peer& peer);

    // ---- liveness.cpp ----

    void ask(Peer& peer, std::size_t rail);
    void send_question(Peer& peer, std::size_t rail);
    [[nodiscard]] Duration patience(const Peer& peer) const {
        return peer.state == Peer::State::closing ? patience_at_close(peer) : settings_.peer_timeout;
    }
    [[nodiscard]] Duration patience_at_close(const Peer& peer) const;
    bool is_refused(Peer& peer, std::size_t rail);
    void give_up(Peer& peer, std::size_t rail, Verdict verdict = Verdict::silent);
    void begin_close(Peer& peer);
    void receive_farewell(Peer& peer, std::size_t rail, Kind kind);
    void end(Peer& peer, Peer::State state, std::string reason);
    bool report_losses();

    const Settings& settings_;
    Stats& stats_;
    const Log& log_;
    const Address& own_;
    RecordSink& sink_;
    Time (*clock_)();
    Time now_; // as last read

    std::vector<Rail> rails_;
    RailList own_rails_{};
    Time tend_at_ = Time::min();
    unsigned polls_until_tend_ = 0;
    unsigned tends_put_off_ = 0;
    std::uint64_t received_at_tend_ = 0;

    // How many peers are sending in bulk, and so share the links' capacity.
    Time epoch_ends_ = Time::min();
    std::uint8_t epoch_ = 1;
    std::size_t pressing_now_ = 0;
    std::size_t pressing_before_ = 0;
    std::uint8_t senders_ = 0; // as told to the peers

    BufferPool send_pool_;
    BufferPool receive_pool_;
    std::size_t outstanding_ = 0; // packets in all send queues

    boost::intrusive::multiset<Flow, HookOf<&Flow::timer_hook>, boost::intrusive::compare<ByTimer>, Uncounted>
        timers_;
    boost::intrusive::list<Flow, HookOf<&Flow::ready_hook>, Uncounted> ready_; // to be served by a flush
    boost::intrusive::list<Flow, HookOf<&Flow::owing_hook>, Uncounted> owing_; // may owe an acknowledgement
    unsigned timers_put_off_ = 0;

    std::deque<Peer> peers_;
    boost::unordered_flat_map<EndpointId, Peer*> by_name_;
    EndpointId last_name_{UINT64_MAX}; // no name is this long
    Peer* last_sender_ = nullptr;
    std::vector<std::unique_ptr<Flow>> spare_flows_;
    std::vector<Loss> losses_; // the sink has yet to hear of them

    Burst burst_;
    bool held_ = false;
    bool closing_ = false;
    std::size_t closing_peers_ = 0;

    // Scratch space for one batch.
    using Head = std::array<std::byte, sizeof(Header) + sizeof(Address) + sizeof(RecordHeader)>;
    std::array<Head, greatest_batch> heads_;
    std::array<Datagram, greatest_batch> datagrams_;
};

} // namespace tern::reliable
