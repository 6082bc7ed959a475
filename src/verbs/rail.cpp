#include "verbs/rail.hpp"

#include "base/units.hpp"
#include "verbs/survey.hpp"

#include <algorithm>

namespace tern::verbs {
namespace {

QueueSizes wanted_sizes(const Port& port) {
    const Settings& settings = port.context().settings;
    const ibv_device_attr& limits = port.limits();
    const auto deepest = static_cast<Count>(std::min(limits.max_qp_wr, limits.max_cqe / 2));
    // Paths::stamp needs fewer sends in flight than there are address handles.
    const Count sends = std::min({settings.verbs_send_queue, deepest, static_cast<Count>(limits.max_ah / 2)});
    return {bytes_in(port.mtu()), std::min(settings.verbs_receive_queue, deepest),
            std::bit_floor(std::max<Count>(sends, 2))};
}

// They have what the queues leave of the budget.
std::size_t most_shortcuts(const Port& port, const QueueSizes& sizes, std::size_t budget) {
    const std::size_t spare = budget - std::min(budget, sizes.locked_bytes());
    const Count wanted = port.has_connections() ? port.context().settings.verbs_shortcuts : 0;
    return std::min<std::size_t>(wanted, spare / Shortcut::locked_bytes);
}

} // namespace

std::size_t locked_memory_needed(const Settings& settings) {
    QueueSizes sizes{bytes_in(IBV_MTU_4096), settings.verbs_receive_queue, settings.verbs_send_queue};
    while (sizes.shrink()) {
    }
    return (sizes.locked_bytes() + page_size() - 1) / page_size() * page_size();
}

Rail::Rail(Context& context, const Candidate& candidate, std::size_t budget)
    : port_(context, candidate), paths_(port_) {
    if (context.settings.mtu != 0) port_.limit_mtu(context.settings.mtu);
    QueueSizes sizes = wanted_sizes(port_);
    while (sizes.locked_bytes() > budget && sizes.shrink()) {
    }
    while (!queues_) {
        try {
            port_.limit_mtu(sizes.mtu);
            queues_.emplace(port_, paths_, sizes);
        } catch (const Error& error) {
            if (error.result() != TERN_ERR_NO_MEMORY) throw;
            if (sizes.shrink()) continue;
            const std::size_t limit = locked_memory_limit();
            fail(TERN_ERR_NO_MEMORY,
                 "{}; it needs {} of locked memory beside what the process has locked already, and the limit "
                 "(ulimit -l) is {}",
                 error.what(), print_size(locked_memory_needed(context.settings)),
                 limit == SIZE_MAX ? "off" : print_size(limit));
        }
    }
    const std::size_t shortcuts = most_shortcuts(port_, sizes, budget);
    shortcuts_.emplace(port_, shortcuts);
    context.log(LogLevel::info, "verbs uses {}: {}, {}, MTU {}, {} receive and {} send buffers, {} shortcuts",
                port_.name(), describe(contact()), verbs::describe(port_.gid()), sizes.mtu, sizes.receives,
                sizes.sends, shortcuts);
}

Contact Rail::contact() const { return std::bit_cast<Contact>(port_.contact(queues_->number())); }

Contact Rail::contact_in(const Address& address) const { return std::bit_cast<Contact>(address.verbs); }

std::string Rail::describe(const Contact& contact) const {
    return verbs::describe(std::bit_cast<VerbsContact>(contact));
}

Route Rail::route(const Contact& contact) {
    const auto peer = std::bit_cast<VerbsContact>(contact);
    Path& path = paths_.to(peer);
    routes_.push_back({&path, queue_pair_of(peer)});
    return {static_cast<RouteId>(routes_.size() - 1), bytes_in(path.mtu), paths_.awaits_record(path)};
}

[[gnu::flatten]] std::size_t Rail::send(RouteId route, std::span<const Datagram> datagrams) {
    if (!port_.up()) [[unlikely]]
        return datagrams.size();
    if (shortcuts_->send(route, datagrams)) return 1;

    const auto [path, queue_pair] = routes_[static_cast<std::size_t>(route)];
    if (path->ready == nullptr) [[unlikely]] {
        const Readiness readiness = paths_.prepare(*path);
        if (readiness != Readiness::ready) return readiness == Readiness::pending ? 0 : datagrams.size();
    }
    return queues_->send(*path, queue_pair, datagrams);
}

// Shortcuts come first, since a sender turns to UD when its shortcut is full. What they bring is handed on
// at once, but not twice in a row, so that UD has its turn.
[[gnu::flatten]] std::span<const Bytes> Rail::receive() {
    std::vector<Bytes>& arrived = shortcuts_->receive();
    passed_over_queues_ = !arrived.empty() && !passed_over_queues_;
    if (passed_over_queues_) return arrived;
    const std::span<const Bytes> queued = queues_->receive();
    if (arrived.empty()) return queued;
    arrived.append_range(queued);
    return arrived;
}

Bytes Rail::note(RouteId route) {
    return can_connect(path_of(route)) ? shortcuts_->note(route, path_of(route)) : Bytes();
}

Bytes Rail::hear(RouteId route, Bytes note) {
    return can_connect(path_of(route)) ? shortcuts_->hear(route, path_of(route), note) : Bytes();
}

bool Rail::tend(Time now) {
    port_.take_events();
    queues_->repair_if_needed();
    shortcuts_->tend(now);
    return port_.up();
}

std::string Rail::trouble(RouteId route) const {
    return port_.up() ? path_of(route).trouble : port_.name() + " is down";
}

std::string_view Rail::advice() const {
    return "check that these verbs ports reach each other, or choose others with TERN_DEVICES; Tern does not "
           "change to UDP by itself, but TERN_TRANSPORTS=shm,udp does";
}

void Rail::arm() {
    shortcuts_->doze();
    queues_->arm();
}

std::vector<int> Rail::descriptors() const { return {queues_->descriptor(), port_.device()->async_fd}; }

} // namespace tern::verbs
