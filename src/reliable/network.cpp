#include "base/error.hpp"
#include "reliable/engine.hpp"
#include "reliable/faulty_link.hpp"

namespace tern::reliable {
namespace {

constexpr Duration tend_interval = 5ms;
constexpr unsigned most_tends_put_off = 4;
constexpr Duration epoch_length = 10ms;
constexpr Duration first_look = 1ms;
constexpr std::size_t most_spare_flows = 64;
// A timeout waits for what has already arrived to be read, but not for ever.
constexpr unsigned most_timers_put_off = 16;

// A peer trusts any path with an Ethernet's datagrams, whatever this end's MTU.
std::size_t buffer_size_for(const std::vector<std::unique_ptr<Link>>& links) {
    std::size_t size = 1472;
    for (const auto& link : links) size = std::max(size, link->traits().mtu);
    return std::min(size, Link::greatest_mtu);
}

} // namespace

Engine::Engine(Context& context, const Address& own, std::vector<std::unique_ptr<Link>> links,
               RecordSink& sink, Time (*clock)())
    : settings_(context.settings), stats_(context.stats), log_(context.log), own_(own), sink_(sink),
      clock_(clock), now_(clock()), send_pool_(buffer_size_for(links), settings_.packet_pool),
      receive_pool_(send_pool_.buffer_size(), settings_.packet_pool) {
    if (links.size() > most_rails)
        fail(TERN_ERR_SETTING, "TERN_DEVICES names {} rails, and an endpoint can use at most {}",
             links.size(), most_rails);
    own_rails_.edition = RailList::first_edition;
    for (auto& link : links) {
        own_rails_.contacts[own_rails_.count++] = link->contact();
        const LinkTraits traits = link->traits();
        Rail rail{with_faults(std::move(link), settings_.faults, rails_.size(), clock), traits};
        if (settings_.pace) rail.pacer.emplace(settings_.pace->bytes_per_second);
        rails_.push_back(std::move(rail));
    }
    share_capacity();
}

Peer& Engine::peer(PeerId id) {
    const Address address = sink_.address_of(id);
    if (const auto known = by_name_.find(address.id()); known != by_name_.end()) return *known->second;

    Peer& peer = peers_.emplace_back(*this, id, read_clock());
    by_name_.emplace(address.id(), &peer);
    if (rails_.size() > 1) peer.further = std::make_unique<FurtherRails>();
    try {
        open_path(peer, 0, rails_[0].link->contact_in(address));
    } catch (const Error& error) {
        end(peer, Peer::State::dismissed, fmt::format("cannot be reached: {}", error.what()));
    }
    if (closing_) begin_close(peer);
    return peer;
}

Flow& Engine::start_flow(Peer& peer) {
    if (spare_flows_.empty()) {
        peer.flow = std::make_unique<Flow>(receive_pool_);
    } else {
        peer.flow = std::move(spare_flows_.back());
        spare_flows_.pop_back();
    }
    Flow& flow = *peer.flow;
    flow.peer = &peer;
    flow.key = sink_.address_of(peer.id).key;
    // Its timer is what retires a flow, so it must have one even if nothing comes to be due.
    set_timer(flow, now_ + first_look);
    return flow;
}

void Engine::retire(Flow& flow) {
    flow.owing_hook.unlink();
    flow.ready_hook.unlink();
    set_timer(flow, never);
    flow.lanes = {};
    flow.retry_delay = {};
    std::unique_ptr<Flow> spare = std::move(flow.peer->flow);
    if (spare_flows_.size() < most_spare_flows) spare_flows_.push_back(std::move(spare));
    send_pool_.trim();
    receive_pool_.trim();
}

bool Engine::poll() {
    // Held records go first: the peer is waiting for them, and whatever has arrived loses little.
    flush();
    read_clock();
    const bool woken = polls_until_tend_ != 0 && --polls_until_tend_ == 0;
    if (woken || now_ >= tend_at_) tend(woken);

    bool received = false;
    for (std::size_t rail = 0; rail < rails_.size(); ++rail) {
        for (const Bytes datagram : rails_[rail].link->receive()) {
            receive(rail, datagram);
            received = true;
        }
    }
    if (now_ >= next_timer() && (!received || ++timers_put_off_ > most_timers_put_off)) run_timers();
    const bool lost = !losses_.empty() && report_losses();
    flush();
    return received || lost;
}

void Engine::flush_ready() {
    burst_.end(clock_);
    while (!ready_.empty()) {
        Peer& peer = *ready_.front().peer;
        ready_.pop_front();
        transmit(peer);
        send_acks(peer, now_);
    }
}

void Engine::tend(bool woken) {
    tend_at_ = now_ + tend_interval;
    if (now_ >= epoch_ends_) {
        epoch_ends_ = now_ + epoch_length;
        ++epoch_;
        pressing_before_ = std::exchange(pressing_now_, 0);
        share_capacity();
    }

    // Tending a link takes a system call, which can wait a little while the only rail evidently works.
    const bool is_working =
        std::exchange(received_at_tend_, stats_.packets_received) != stats_.packets_received;
    if (is_working && rails_.size() == 1 && rails_[0].up && !woken &&
        ++tends_put_off_ % most_tends_put_off != 0)
        return;

    bool moved = false;
    for (std::size_t index = 0; index < rails_.size(); ++index) {
        Rail& rail = rails_[index];
        rail.up = rail.link->tend(now_);
        const Contact contact = rail.link->contact();
        moved |= std::exchange(own_rails_.contacts[index], contact) != contact;
    }
    if (!moved) return;
    if (own_rails_.edition != UINT16_MAX) ++own_rails_.edition;
    for (Peer& peer : peers_)
        if (peer.state == Peer::State::open) ask(peer, first_usable(peer).value_or(0));
}

Time Engine::arm() {
    flush();
    read_clock();
    while (!owing_.empty()) {
        Peer& peer = *owing_.front().peer;
        owing_.pop_front();
        send_acks(peer, never);
    }
    // A timer that has been overtaken by events would cut the sleep short.
    while (!timers_.empty() && deadline(*timers_.begin()) > next_timer()) reschedule(*timers_.begin());

    Time due = losses_.empty() ? next_timer() : now_;
    for (Rail& rail : rails_) {
        rail.link->arm();
        due = std::min(due, rail.link->due());
    }
    polls_until_tend_ = 2;
    return due;
}

std::vector<int> Engine::descriptors() const {
    std::vector<int> all;
    for (const Rail& rail : rails_) all.append_range(rail.link->descriptors());
    return all;
}

Network::Network(Context& context, const Address& own, std::vector<std::unique_ptr<Link>> links,
                 RecordSink& sink, Time (*clock)())
    : engine_(std::make_unique<Engine>(context, own, std::move(links), sink, clock)) {}

Network::~Network() = default;

Bytes Network::rail_list() const { return engine_->rail_list(); }
void Network::find_rails_with(RailFinder finder) { engine_->find_rails = std::move(finder); }
Channel& Network::channel(PeerId peer) { return engine_->peer(peer); }
bool Network::poll() { return engine_->poll(); }
void Network::flush() { engine_->flush(); }
bool Network::take_held() { return engine_->take_held(); }
void Network::watch(PeerId peer) { engine_->watch(engine_->peer(peer)); }
Time Network::arm() { return engine_->arm(); }
std::vector<int> Network::descriptors() const { return engine_->descriptors(); }
bool Network::settled() const { return engine_->settled(); }
void Network::start_closing() { engine_->start_closing(); }
bool Network::closed() const { return engine_->closed(); }

} // namespace tern::reliable
