#include "protocol/credit_pool.hpp"

#include <bit>

namespace tern {
namespace {

constexpr std::size_t first_window = 256 * KiB;
constexpr std::size_t max_window = 16 * MiB;

} // namespace

// Together the allowances take at most a quarter of the cap.
std::uint8_t allowance_log2(std::size_t cap, std::size_t job_size) {
    const std::size_t share = job_size == 0 ? 0 : std::min(cap / 4 / job_size, first_window);
    return share < cost_of(0) ? 0 : static_cast<std::uint8_t>(std::bit_width(share) - 1);
}

CreditPool::CreditPool(Context& context, Outbox& outbox, std::uint32_t allowance, std::size_t job_size)
    : committed_(allowance * job_size), cap_(context.settings.unexpected_max), context_(context),
      outbox_(outbox), allowance_(allowance), job_size_(job_size) {}

void CreditPool::open_account(Peer& peer) {
    accounts_.push_back(&peer);
    if (static_cast<std::size_t>(peer.id) >= job_size_) committed_ += allowance_;
    const auto allowance = static_cast<std::int32_t>(allowance_);
    peer.account = {allowance, allowance / 2, allowance, allowance};
}

void CreditPool::close_account(Peer& peer) {
    std::erase(accounts_, &peer);
    if (peer.borrows) --borrowers_;
    std::erase(starved_, &peer);
    std::erase_if(asking_, [&peer](const Ask& ask) { return ask.peer == &peer; });
    on_release(peer, static_cast<std::uint32_t>(peer.account.granted));
}

void CreditPool::settle(Account& account) {
    if (account.granted < 0) {
        ++context_.stats.records_malformed;
        account.granted = 0;
    }
    committed_ -= static_cast<std::size_t>(account.counted - account.granted);
    account.counted = account.granted;
    account.low = 0;
}

// A sender that gets nothing here asks when it runs out, and so takes its turn.
void CreditPool::top_up(Peer& peer) {
    settle(peer.account);
    if (asking_.empty() && starved_.empty() && spare() >= cap_ / 8) grant(peer, 0);
}

// Fills the account to a window that doubles with use, up to a fair share; fails if that leaves under `need`.
bool CreditPool::grant(Peer& peer, std::size_t need) {
    Account& account = peer.account;
    settle(account);
    const auto granted = static_cast<std::size_t>(account.granted);
    if (!peer.borrows) ++borrowers_;
    peer.borrows = true;
    const std::size_t share = std::min(cap_ / 2 / borrowers_, max_window);
    const std::size_t doubled = std::max(2 * static_cast<std::size_t>(account.window), first_window);
    const std::size_t window = std::min(std::max(std::min(doubled, share), need), granted + spare());
    if (window < need) return false;

    if (window > granted) {
        committed_ += window - granted;
        account.granted = account.counted = account.window = static_cast<std::int32_t>(window);
        outbox_.post(peer, RecordKind::credit, static_cast<std::uint32_t>(window - granted));
    }
    account.low = account.granted / 2;
    return true;
}

void CreditPool::on_ask(Peer& peer, std::uint32_t need) {
    // The answer is already on its way.
    if (std::cmp_greater_equal(peer.account.granted, need)) return;
    if (asking_.empty() && grant(peer, need)) return;
    if (held_ + need > cap_) return refuse(peer);

    // The memory is free, but promised to others.
    asking_.push_back({&peer, need});
    if (recalls_ == 0) recall();
    if (recalls_ == 0) refuse_askers();
}

void CreditPool::recall() {
    for (Peer* peer : accounts_) {
        settle(peer->account);
        if (peer->account.granted == 0 || peer == asking_.front().peer) continue;
        peer->recalled = true;
        ++recalls_;
        outbox_.post(*peer, RecordKind::recall, 0);
    }
    serve();
}

void CreditPool::on_release(Peer& peer, std::uint32_t amount) {
    peer.account.granted -=
        static_cast<std::int32_t>(std::min(amount, static_cast<std::uint32_t>(peer.account.granted)));
    peer.account.window = 0;
    settle(peer.account);
    if (peer.recalled) --recalls_;
    peer.recalled = false;
    serve();
    if (recalls_ == 0) refuse_askers();
}

bool CreditPool::serve() {
    bool served = false;
    for (; !asking_.empty() && grant(*asking_.front().peer, asking_.front().need); served = true)
        asking_.pop_front();
    // Waiting for a good part of the pool keeps credit from trickling out a message at a time.
    for (; asking_.empty() && !starved_.empty() && spare() > cap_ / 8; served = true) {
        Peer& peer = *starved_.front();
        starved_.pop_front();
        peer.starved = false;
        grant(peer, static_cast<std::size_t>(peer.account.granted) + 1);
    }
    return served;
}

void CreditPool::refuse(Peer& peer) {
    ++context_.stats.credit_refusals;
    outbox_.post(peer, RecordKind::credit, 0);
    if (!peer.starved) starved_.push_back(&peer);
    peer.starved = true;
}

void CreditPool::refuse_askers() {
    for (; !asking_.empty(); asking_.pop_front())
        if (!grant(*asking_.front().peer, asking_.front().need)) refuse(*asking_.front().peer);
}

} // namespace tern
