#include "protocol/transport_set.hpp"

#include "base/error.hpp"
#include "protocol/credit_pool.hpp"
#include "udp/udp.hpp"
#include "verbs/verbs.hpp"

#include <sys/random.h>

namespace tern {
namespace {

constexpr std::array by_preference{Transport::shm, Transport::verbs, Transport::udp};

Address new_address(const Settings& settings, std::size_t job_size) {
    Address address{};
    address.version = wire_version;
    address.allowance_log2 = allowance_log2(settings.unexpected_max, job_size) & 31U;
    address.host = shm::host_identity();
    checked(getrandom(&address.name, sizeof address.name, 0), "get random bytes");
    checked(getrandom(&address.key, sizeof address.key, 0), "get random bytes");
    return address;
}

std::vector<std::byte> rail_list_in(Bytes lists, Transport wanted) {
    while (const auto label = take<std::array<std::uint8_t, 2>>(lists)) {
        const auto [transport, length] = *label;
        const Bytes list = lists.first(std::min<std::size_t>(length, lists.size()));
        if (Transport{transport} == wanted) return {list.begin(), list.end()};
        lists = lists.subspan(list.size());
    }
    return {};
}

} // namespace

TransportSet::TransportSet(Context& context, Reach reach, RecordSink& sink, BulkClient& client)
    : own_(new_address(context.settings, reach.job_size)), sink_(sink), log_(context.log) {
    const Settings& settings = context.settings;
    if (settings.allows(Transport::shm)) {
        own_.offer(Transport::shm);
        hub_.emplace(context, own_, sink);
        if (settings.shm_cross_memory) cross_memory_.emplace(context, *hub_, client);
        if (!reach.other_hosts) return;
    }

    // A network is made only once the address is complete.
    verbs::Adapters adapters;
    std::vector<std::unique_ptr<Link>> sockets;
    if (settings.allows(Transport::verbs)) adapters = verbs::open(context, own_, client);
    try {
        if (settings.allows(Transport::udp)) sockets = udp::open_links(context, own_);
    } catch (const Error& error) {
        // An adapter is enough, and TERN_DEVICES may well name nothing else.
        if (adapters.links.empty() || (error.result() == TERN_ERR_SETTING && !adapters.named)) throw;
        context.log(LogLevel::info, "UDP is not used: {}", error.what());
    }
    const auto add = [&](Transport transport, auto links, std::unique_ptr<BulkMover> mover, Time (*clock)()) {
        if (links.empty()) return;
        auto network = std::make_unique<reliable::Network>(context, own_, std::move(links), sink, clock);
        fabrics_.push_back({transport, std::move(network), std::move(mover)});
    };
    add(Transport::verbs, std::move(adapters.links), std::move(adapters.mover), adapters.clock);
    add(Transport::udp, std::move(sockets), nullptr, &Clock::now);
}

TransportSet::~TransportSet() = default;

std::optional<Transport> TransportSet::choose(const Address& other) const {
    if (other.id() == own_.id()) return Transport::self;
    const auto shared = [&](Transport transport) {
        return own_.offers(transport) && other.offers(transport);
    };
    if (shared(Transport::shm) && other.host == own_.host) return Transport::shm;
    // Without UDP, the first send says what is wrong with verbs.
    if (shared(Transport::verbs) &&
        (!shared(Transport::udp) || verbs::mismatch(own_.verbs, other.verbs).empty()))
        return Transport::verbs;
    return shared(Transport::udp) ? std::optional(Transport::udp) : std::nullopt;
}

void TransportSet::expect(PeerId peer, Transport transport) {
    if (transport == Transport::self)
        self_ = peer;
    else if (transport == Transport::shm)
        has_local_peers_ = true;
    else
        networked_ = fabric_of(transport).used = true;
}

// Each list follows a byte for its transport and one for its length.
std::vector<std::byte> TransportSet::rail_lists() const {
    std::vector<std::byte> lists;
    for (const Fabric& fabric : fabrics_) {
        const Bytes list = fabric.network->rail_list();
        if (list.empty()) continue;
        lists.push_back(static_cast<std::byte>(fabric.transport));
        lists.push_back(static_cast<std::byte>(list.size()));
        lists.append_range(list);
    }
    return lists;
}

void TransportSet::find_rails_with(const reliable::RailFinder& finder) {
    for (Fabric& fabric : fabrics_)
        fabric.network->find_rails_with([finder, transport = fabric.transport](PeerId peer) {
            return rail_list_in(finder(peer), transport);
        });
}

Path TransportSet::connect(PeerId peer, Transport transport) {
    if (transport == Transport::self) return Path(loopback_);
    if (transport == Transport::shm) return Path(hub_->channel(peer));
    const Address& other = sink_.address_of(peer);
    if (transport == Transport::udp && own_.offers(Transport::verbs) && other.offers(Transport::verbs) &&
        !std::exchange(warned_of_mismatch_, true))
        log_(LogLevel::warn, "UDP stands in for verbs to rank {}, since {}", static_cast<std::uint32_t>(peer),
             verbs::mismatch(own_.verbs, other.verbs));
    return {fabric_of(transport).network->channel(peer), transport};
}

TransportSet::Fabric& TransportSet::fabric_of(Transport transport) {
    return *std::ranges::find(fabrics_, transport, &Fabric::transport);
}

BulkMover* TransportSet::mover_of(Transport transport) {
    if (transport == Transport::self) return nullptr;
    if (transport == Transport::shm) return cross_memory_ ? &*cross_memory_ : nullptr;
    if (!own_.offers(transport)) return nullptr;
    Fabric& fabric = fabric_of(transport);
    fabric.mover_engaged = fabric.mover != nullptr;
    return fabric.mover.get();
}

// Shared memory watches every peer that it has a channel to.
void TransportSet::watch(PeerId peer, Transport transport) {
    if (transport >= Transport::verbs) fabric_of(transport).network->watch(peer);
}

bool TransportSet::poll_copies() {
    loopback_.deliver(sink_, self_);
    if (cross_memory_ && !cross_memory_->idle()) cross_memory_->poll(Clock::now());
    return true;
}

bool TransportSet::poll_mover(Fabric& fabric) {
    fabric.mover_engaged = !fabric.mover->idle();
    if (!fabric.mover_engaged) return false;
    const bool progressed = fabric.mover->poll(Clock::now());
    fabric.network->flush();
    return progressed;
}

void TransportSet::flush_networks() {
    for (Fabric& fabric : fabrics_) fabric.network->flush();
}

bool TransportSet::take_held() {
    bool held = false;
    for (Fabric& fabric : fabrics_) held |= fabric.network->take_held();
    return held;
}

Time TransportSet::arm(Time now, std::vector<int>& descriptors) {
    Time due = never;
    const auto add = [&](Time time, const std::vector<int>& more) {
        due = std::min(due, time);
        descriptors.append_range(more);
    };
    if (hub_) {
        hub_->arm();
        hub_->add_descriptors(descriptors);
    }
    for (Fabric& fabric : fabrics_) {
        add(fabric.network->arm(), fabric.network->descriptors());
        if (fabric.mover) add(fabric.mover->arm(now), fabric.mover->descriptors());
    }
    return due;
}

bool TransportSet::settled() const {
    return loopback_.empty() &&
           std::ranges::all_of(fabrics_, [](const Fabric& fabric) { return fabric.network->settled(); });
}

void TransportSet::start_closing() {
    for (Fabric& fabric : fabrics_) fabric.network->start_closing();
}

bool TransportSet::closed() const {
    return std::ranges::all_of(fabrics_, [](const Fabric& fabric) { return fabric.network->closed(); });
}

std::string offered_by(const Address& address) {
    std::string names;
    for (const Transport transport : by_preference)
        if (address.offers(transport)) names.append(names.empty() ? "" : ",").append(name_of(transport));
    return names.empty() ? "none" : names;
}

} // namespace tern
