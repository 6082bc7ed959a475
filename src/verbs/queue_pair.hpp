// A queue pair and its changes of state.
#pragma once

#include "verbs/completion_queue.hpp"
#include "verbs/path.hpp"

namespace tern::verbs {

// What the two ends of a reliable connection have agreed.
struct Terms {
    std::uint32_t peer_queue_pair;
    std::uint32_t first_packet; // the sequence number, in both directions
    ibv_mtu mtu;
    std::uint8_t peer_ack_delay;
    bool migrates;
    unsigned access;    // what the peer may do
    bool can_fail_over; // to another rail
};

class QueuePair {
public:
    // It may get less room for inline data than it asks for.
    QueuePair(const Port& port, CompletionQueue& completions, ibv_qp_type type, ibv_qp_cap wanted);
    QueuePair(const QueuePair&) = delete;

    static QueuePair& of(ibv_qp& pair) { return *static_cast<QueuePair*>(pair.qp_context); }

    [[nodiscard]] ibv_qp* get() const { return pair_.get(); }
    [[nodiscard]] std::uint32_t number() const { return pair_->qp_num; }
    [[nodiscard]] std::size_t most_inline() const { return most_inline_; }

    // From the reset state to ready to send. Both throw Error.
    void start_datagrams(std::uint32_t queue_key);
    void connect(const Path& path, const Terms& terms);

    // Whether it has been started, has not failed since, and still has the port's address.
    [[nodiscard]] bool sound() const { return started_ && !failed_ && epoch_ == port_.epoch(); }
    void mark_failed() { failed_ = true; }

    // A refusal marks it as failed.
    void post(ibv_send_wr& first) {
        ibv_send_wr* refused = nullptr;
        if (ibv_post_send(get(), &first, &refused) != 0) mark_failed();
    }

    // A failed send stops only the send queue of some adapters, and the whole pair on others.
    [[nodiscard]] bool only_sends_failed() const;
    void resume_sends();

    // Abandons all its work: on return the adapter touches none of that memory. Completions that were
    // already queued may or may not remain.
    void reset();

private:
    void move_to(ibv_qp_state state, ibv_qp_attr attributes, int mask);

    const Port& port_;
    Owned<ibv_qp, ibv_destroy_qp> pair_;
    std::size_t most_inline_ = 0;
    unsigned epoch_ = 0;
    bool started_ = false;
    bool failed_ = false;
};

// For keys and sequence numbers that a stranger must not guess.
std::uint32_t random_bits(unsigned count);

} // namespace tern::verbs
