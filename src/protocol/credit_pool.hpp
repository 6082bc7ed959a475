// The receiver's side of flow control: it shares TERN_UNEXPECTED_MAX out as credit for eager messages.
//
// Credit that senders hold, plus the cost of the unexpected messages held here, never exceeds the cap.
#pragma once

#include "base/context.hpp"
#include "protocol/outbox.hpp"

#include <deque>

namespace tern {

// A message costs its payload and the request that would hold it.
constexpr std::size_t cost_of(std::size_t length) { return length + sizeof(Request); }

// The credit that each peer of a job has before it asks, so that its first packet can carry data.
std::uint8_t allowance_log2(std::size_t cap, std::size_t job_size);
constexpr std::uint32_t allowance_of(const Address& address) { return (1U << address.allowance_log2) & ~1U; }

class CreditPool {
public:
    CreditPool(Context& context, Outbox& outbox, std::uint32_t allowance, std::size_t job_size);

    void open_account(Peer& peer);
    void close_account(Peer& peer);

    // Eager messages have begun to arrive. If they are unexpected, hold() comes first.
    void spend(Peer& peer, std::size_t cost) {
        peer.account.granted -= static_cast<std::int32_t>(cost);
        if (peer.account.granted < peer.account.low) [[unlikely]]
            top_up(peer);
    }
    void hold(std::size_t length) {
        held_ += cost_of(length);
        context_.stats.unexpected_bytes_peak =
            std::max<std::uint64_t>(context_.stats.unexpected_bytes_peak, held_);
    }
    // Returns whether that sent any credit, which the caller then flushes.
    bool unhold(std::size_t length) {
        held_ -= cost_of(length);
        return (!asking_.empty() || !starved_.empty()) && serve();
    }

    void on_ask(Peer& peer, std::uint32_t need);
    void on_release(Peer& peer, std::uint32_t amount);

    // Several times a second: serves senders that had asked for more than there could be, and gives up on
    // recalls that a stopped peer has not answered.
    void tick() {
        serve();
        refuse_askers();
    }

private:
    struct Ask {
        Peer* peer;
        std::size_t need;
    };

    [[nodiscard]] std::size_t spare() const { return cap_ - std::min(cap_, committed_ + held_); }
    void settle(Account& account);
    void top_up(Peer& peer);
    bool grant(Peer& peer, std::size_t need);
    bool serve();
    void recall();
    void refuse(Peer& peer);
    void refuse_askers();

    std::size_t held_ = 0;
    std::size_t committed_; // the sum of every account's `counted`, and the allowances of silent peers
    std::size_t cap_;
    Context& context_;
    Outbox& outbox_;
    std::uint32_t allowance_;
    std::size_t job_size_;
    std::vector<Peer*> accounts_;
    std::size_t borrowers_ = 0; // only they share the pool: rank 0 hears from every rank that waits long
    std::size_t recalls_ = 0;
    std::deque<Ask> asking_;    // waiting for recalled credit
    std::deque<Peer*> starved_; // refused, and next in line when memory is freed
};

} // namespace tern
