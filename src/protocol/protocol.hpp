// Tagged messages over any transport: eager and rendezvous, credit, cancelling, and lost peers.
// Everything here runs under the endpoint's lock, and nothing blocks.
#pragma once

#include "match/expected_queue.hpp"
#include "match/requests.hpp"
#include "match/unexpected_queue.hpp"
#include "protocol/credit_pool.hpp"
#include "protocol/directory.hpp"
#include "protocol/handles.hpp"
#include "protocol/observer.hpp"
#include "protocol/records.hpp"
#include "protocol/spill_cache.hpp"
#include "protocol/transport_set.hpp"

namespace tern {

// A send, as the program asks for it.
struct Outgoing {
    Bytes payload;
    std::uint64_t tag;
    std::uint32_t data;
};

// What must have happened at the receiver before a send completes.
enum class Assurance : std::uint8_t { none, arrived, matched };

class Protocol final : public RecordSink, public BulkClient {
public:
    Protocol(Context& context, Reach reach);
    ~Protocol();

    TransportSet& transports() { return transports_; }
    Requests& requests() { return requests_; }
    ExpectedQueue& expected() { return expected_; }
    UnexpectedQueue& unexpected() { return unexpected_; }
    Outbox& outbox() { return outbox_; }

    // ---- Peers (peers.cpp) ----

    // Throws TERN_ERR_UNREACHABLE for an address of another version, or with no transport in common.
    PeerId introduce(const Address& address) override;
    [[nodiscard]] const Address& address_of(PeerId peer) const override { return directory_[peer]; }
    [[nodiscard]] std::size_t peer_count() const { return peer_count_; }
    [[nodiscard]] std::optional<PeerId> self() const { return directory_.find(transports_.own().id()); }

    // Its state is made on first use.
    Peer& peer(PeerId id) {
        Peer* const known = peers_[static_cast<std::size_t>(id)].get();
        return known != nullptr ? *known : connect(id);
    }

    // ---- Sending (send.cpp) ----

    // Sends the message as one record, if nothing stands in the way. The send is then complete.
    bool try_send_now(Peer& peer, const Outgoing& message, Departure departure) {
        return peer.backlog == nullptr && try_send_whole(peer, message, departure);
    }

    // The same to a local peer that is awake, with nothing else to look after. `rank` may be anything, and
    // `write(channel, header)` may decline.
    template <typename Write>
    bool try_send_directly(std::size_t rank, const Outgoing& message, Write write) {
        if (rank >= peer_count_) [[unlikely]]
            return false;
        Peer* const peer = peers_[rank].get();
        if (peer == nullptr || peer->backlog != nullptr || !peer->direct) [[unlikely]]
            return false;
        shm::Channel& channel = peer->shm();
        return channel.is_direct() &&
               send_on_credit(RecordKind::message, *peer, Transport::shm, message,
                              [&](RecordHeader header) { return write(channel, header); });
    }

    // The record of a send that try_send_now has made.
    Request& sent(Peer& peer, const Outgoing& message, void* context) {
        Request& send = start_send(peer, message, context);
        requests_.complete(send);
        return send;
    }

    Request& send(Peer& peer, const Outgoing& message, Assurance assurance, Owner owner, void* context);

    // After try_send_now has failed: asks for what a later try will need.
    void prepare_to_send(Peer& peer, std::size_t length);

    // Whether a message goes by rendezvous even with credit. That lets its receiver fetch it while the sender
    // computes, and an adapter move it with no copy. A blocking send on another path gains neither.
    [[nodiscard]] bool is_long(Transport transport, std::size_t length, Owner owner) const {
        const bool local = transport <= Transport::shm;
        if (const auto& threshold = local ? context_.settings.rndv_shm : context_.settings.rndv_net)
            return length >= *threshold;
        if (owner == Owner::blocking_call && transport != Transport::verbs) return length >= max_eager;
        return length >= (local ? shm::Ring::capacity : long_for_network);
    }

    // ---- Receiving (receive.cpp) ----

    Request& post(MutableBytes buffer, const Pattern& pattern, void* context) {
        if (!posts_simply()) [[unlikely]]
            return match_or_post(buffer, pattern, context);
        Request& receive = start_receive(buffer, pattern, context);
        expected_.push(receive);
        return receive;
    }

    // Whether post() would only append to the expected queue, and so make no call.
    [[nodiscard]] bool posts_simply() const {
        return unexpected_.size() == 0 && lost_.empty() && requests_.has_spare();
    }

    // The oldest unexpected message that the pattern admits.
    Request* probe(const Pattern& pattern);
    void claim(Request& message);
    Request& receive_claimed(Request& message, MutableBytes buffer, void* context);

    void cancel(Request& request);

    // ---- Progress ----

    bool poll_local() {
        const bool progressed = transports_.poll_local(*this);
        return outbox_.empty() ? progressed : send_backlogs() || progressed;
    }

    // Several times a second: looks for dead peers among those that requests depend on.
    void tick();
    void depend_on(PeerId source);

    // For shared memory, which calls it directly. Returns false if no receive is left waiting.
    bool consume(PeerId source, RecordHeader header, Bytes payload) {
        Peer& sender = peer(source);
        if (header.kind() != RecordKind::message) [[unlikely]]
            return dispatch(sender, header, payload);
        Request* const receive = expected_.take({header.tag, source});
        if (receive == nullptr) [[unlikely]] {
            keep(sender, header, payload);
            return true;
        }
        copy_bytes(receive->buffer, payload.first(match(*receive, source, header, payload.size())));
        requests_.complete(*receive);
        credit_.spend(sender, cost_of(payload.size()));
        return !expected_.empty();
    }

    // The same for whole messages that go, in order, to the oldest receives; it stops at any that needs more.
    // It completes them all at once, which is why it does not call Requests::complete.
    // `offer(take)` shows `take` the next message, and returns whether there was one and it was taken.
    template <typename Offer>
    bool consume_run(PeerId source, Offer offer) {
        std::size_t cost = 0;
        expected_.take_while(requests_.completed(), [&](Request& receive) {
            return offer([&](auto message) {
                const std::size_t length = message.payload.size();
                if (!receive.pattern().admits({message.header.tag, source}) || length > receive.capacity ||
                    receive.state.owner != Owner::program) [[unlikely]]
                    return false;
                match(receive, source, message.header, length);
                receive.state.stage = Stage::complete;
                copy_bytes(receive.buffer, message.payload);
                cost += cost_of(length);
                return true;
            });
        });
        credit_.spend(peer(source), cost);
        return !expected_.empty();
    }

    [[nodiscard]] std::size_t awaited_from(PeerId source, std::size_t most) const {
        return expected_.run_from(source, most);
    }

    // Rises with each unexpected message.
    [[nodiscard]] std::uint64_t arrivals() const { return context_.stats.messages_unexpected; }
    // Rises whenever a long message or a control record moves.
    [[nodiscard]] std::uint64_t activity() const { return activity_; }

    // ---- Ending (loss.cpp) ----

    void lose(PeerId peer, std::string_view reason) override;
    [[nodiscard]] bool has_lost_peers() const { return !lost_.empty(); }
    [[nodiscard]] bool has_closed(PeerId peer) const;
    // Whether nothing more can come from this source.
    [[nodiscard]] bool hopeless(PeerId source) const;
    // Why a request from or to this peer, or from any source, ended in TERN_ERR_PEER_LOST.
    [[nodiscard]] std::string explain_loss(PeerId peer) const;
    // Why a request failed.
    [[nodiscard]] std::string explain(const Request& request) const;
    // "rank 3 on host b".
    [[nodiscard]] std::string describe(PeerId peer) const;
    // Set by an endpoint whose launcher knows the hosts' names.
    std::function<std::string(PeerId)> host_names;
    [[nodiscard]] std::string host_of(PeerId peer) const;

    // Whether every message that was started has reached its destination, at least as an envelope.
    [[nodiscard]] bool flushed() const { return outbox_.empty() && transports_.settled(); }
    // Whether, beyond that, no transfer is open.
    [[nodiscard]] bool quiet() const { return flushed() && handles_.empty(); }
    void cancel_attached_sends();
    // Drops the messages that no receive has taken, and releases their senders. `note` sees each first.
    void discard_messages(const std::function<void(const Request&)>& note);

    void signal_barrier(PeerId peer, std::uint32_t round);
    [[nodiscard]] bool barrier_signalled(std::uint32_t round) const {
        return (barrier_rounds_ >> round & 1U) != 0;
    }

    // ---- Diagnosis ----

    // Takes the diagnosis records, and returns false if one makes no sense.
    std::function<bool(PeerId, RecordHeader, Bytes)> diagnosis_sink;
    // Set before the first peer is used.
    Observer* observer = nullptr;
    // The program has taken the endpoint's address, so a message may come from a peer that is not known yet.
    bool expects_strangers = false;

    // The sends and receives that are not complete, except receives that an eager message is filling.
    template <typename Visit>
    void for_each_open_request(Visit visit) {
        expected_.for_each(visit);
        handles_.for_each(visit);
        outbox_.for_each([&](const Backlog& backlog) {
            for (const Request& send : backlog.messages)
                if (send.handle == Handle::none) visit(send);
        });
    }

private:
    static constexpr std::size_t long_for_network = 128 * KiB;

    // send.cpp
    bool try_send_whole(Peer& peer, const Outgoing& message, Departure departure) {
        if (observer != nullptr) [[unlikely]]
            return try_send_observed(peer, message, departure);
        return try_send_as(RecordKind::message, peer, message, departure);
    }
    [[gnu::cold, gnu::noinline]] bool try_send_observed(Peer& peer, const Outgoing& message,
                                                        Departure departure);

    bool try_send_as(RecordKind kind, Peer& peer, const Outgoing& message, Departure departure) {
        return peer.with_channel([&](auto& channel) {
            return message.payload.size() <= channel.max_payload() &&
                   send_on_credit(kind, peer, peer.transport(), message, [&](RecordHeader header) {
                       return channel.try_send(header, message.payload, departure);
                   });
        });
    }

    template <typename Write>
    bool send_on_credit(RecordKind kind, Peer& peer, Transport transport, const Outgoing& message,
                        Write write) {
        const std::size_t length = message.payload.size();
        if (is_long(transport, length, Owner::program) || cost_of(length) > peer.credit) [[unlikely]]
            return false;
        if (!write(RecordHeader::make(kind, length, message.data, message.tag))) [[unlikely]]
            return false;
        peer.credit -= static_cast<std::uint32_t>(cost_of(length));
        count_send(transport, length);
        return true;
    }

    void count_send(Transport transport, std::size_t length) {
        const auto add = [length](std::uint64_t& messages, std::uint64_t& bytes) {
            ++messages, bytes += length;
        };
        Stats& stats = context_.stats;
        switch (transport) {
        case Transport::self: return add(stats.self_messages_sent, stats.self_bytes_sent);
        case Transport::shm: return add(stats.shm_messages_sent, stats.shm_bytes_sent);
        case Transport::verbs: return add(stats.verbs_messages_sent, stats.verbs_bytes_sent);
        case Transport::udp: return add(stats.udp_messages_sent, stats.udp_bytes_sent);
        }
    }

    Request& start_send(const Peer& peer, const Outgoing& message, void* context) {
        Request& send = requests_.start(Role::send, Stage::queued, peer.id, message.tag, context);
        send.payload = message.payload.data();
        send.length = message.payload.size();
        send.data = message.data;
        return send;
    }

    bool send_backlogs();
    bool send_backlog(Backlog& backlog);
    bool send_messages(Backlog& backlog);
    static bool stays_to_drive(const Peer& peer, const Request& send);
    bool send_streams(Backlog& backlog);
    bool awaits_credit(Peer& peer, std::size_t length);
    bool open(Peer& peer, Request& send);
    bool stream(Peer& peer, Request& send, std::size_t budget, Custody custody);
    void end_stream(Peer& peer, Request& send);
    void end_send(Request& send, tern_result_t result);
    void ask_to_cancel(Peer& peer, const Request& send);
    bool on_accept(Peer& peer, RecordHeader header, Bytes payload);
    bool on_outcome(const Peer& peer, RecordHeader header, tern_result_t result);
    static bool on_credit(Peer& peer, std::uint32_t amount);
    Bytes lend(PeerId peer, Handle send) override;

    // receive.cpp
    Request& start_receive(MutableBytes buffer, const Pattern& pattern, void* context) {
        Request& receive =
            requests_.start(Role::receive, Stage::posted, pattern.source, pattern.tag, context);
        receive.buffer = buffer.data();
        receive.capacity = buffer.size();
        receive.mask = pattern.mask;
        return receive;
    }

    // Gives a receive its message's envelope, and returns how many of the bytes fit.
    static std::size_t match(Request& receive, PeerId source, RecordHeader header, std::size_t length) {
        receive.tag = header.tag;
        receive.length = length;
        receive.peer = source;
        receive.data = header.data;
        if (length <= receive.capacity) [[likely]]
            return length;
        receive.state.result = TERN_ERR_TRUNCATED;
        return receive.capacity;
    }

    Request& match_or_post(MutableBytes buffer, const Pattern& pattern, void* context);
    Request& turn_into_receive(Request& message, MutableBytes buffer, void* context);
    void keep(Peer& sender, RecordHeader header, Bytes payload);
    Request& keep_envelope(const Peer& sender, RecordHeader header, std::size_t length, Stage stage);
    void make_room(Request& message);
    bool deliver(Request& message, Request& receive);
    bool drop(Request& message);
    void begin_rendezvous(Request& receive, Handle send, std::uint64_t address);
    void accept(Request& receive, std::size_t from);
    bool fill(Peer& sender, Request& request, Bytes piece);
    void end_receive(Request& receive);
    void end_unmatched(Request& receive, tern_result_t result);
    bool on_opening(Peer& sender, RecordHeader header, Bytes payload);
    bool on_piece(Peer& sender, RecordHeader header, Bytes payload);
    bool on_cancel(Peer& sender, RecordHeader header);
    void fetched(PeerId peer, Handle receive, std::size_t moved) override;

    // dispatch.cpp
    void receive_packed(PeerId peer, Bytes records) override;
    bool receive(PeerId peer, RecordHeader header, Bytes payload) override;
    bool dispatch(Peer& sender, RecordHeader header, Bytes payload);
    bool handle(Peer& sender, RecordHeader header, Bytes payload);
    void reject(const Peer& sender, RecordKind kind);
    void send_to_mover(PeerId peer, std::uint32_t data, std::uint64_t tag, Bytes payload) override;

    // peers.cpp
    [[gnu::cold]] Peer& connect(PeerId id);

    // loss.cpp
    void watch_anyone();
    void fail_sends(Peer& peer);
    void fail_receives(Peer& peer);

    Context& context_;
    std::vector<std::unique_ptr<Peer>> peers_; // null while silent
    std::size_t peer_count_ = 0;               // its size, without the arithmetic
    Requests requests_;
    ExpectedQueue expected_;
    UnexpectedQueue unexpected_;
    RequestList claimed_; // messages that a matched probe took
    std::unordered_map<PeerId, std::string> lost_;
    Outbox outbox_;
    Handles handles_;
    SpillCache spills_;
    Directory directory_;
    TransportSet transports_;
    CreditPool credit_;

    std::size_t job_size_;
    std::uint64_t activity_ = 0;
    std::uint32_t barrier_rounds_ = 0; // a bit each
    std::vector<Peer*> watched_;
    bool depends_on_anyone_ = false;
};

} // namespace tern
