#include "verbs/connection_pool.hpp"

#include <algorithm>

namespace tern::verbs {
namespace {

// Connecting takes about a millisecond. Among more busy peers than queue pairs, copying for some of them
// is faster than taking turns.
constexpr Duration shortest_tenure = 10ms;

bool can_migrate(const Port& port) {
    return (port.limits().device_cap_flags & IBV_DEVICE_AUTO_PATH_MIG) != 0;
}

} // namespace

CompletionQueue& ConnectionPool::completions() {
    return completions_ ? *completions_ : completions_.emplace(rail_.port(), entries_, channel_.get());
}

Connection* ConnectionPool::find(PeerId peer) {
    const auto found = std::ranges::find(connections_, std::optional(peer), &Connection::peer);
    return found == connections_.end() ? nullptr : &*found;
}

Connection* ConnectionPool::claim(PeerId peer) {
    const Time now = Clock::now();
    Connection* chosen = find(peer);
    if (chosen == nullptr) {
        const auto idlest = std::ranges::min_element(connections_, {}, [](const Connection& connection) {
            return std::tuple(connection.users != 0, connection.peer.has_value(), connection.last_use);
        });
        const bool unowned = idlest != connections_.end() && !idlest->peer && idlest->users == 0;
        if (!unowned && connections_.size() < rail_.port().context().settings.verbs_queue_pairs)
            chosen = &connections_.emplace_back(rail_.port(), completions(), depth_);
        else if (unowned || now - idlest->last_use >= shortest_tenure)
            chosen = &*idlest;
    }
    if (chosen == nullptr || chosen->users != 0) return nullptr;
    if (chosen->peer) close(*chosen);
    chosen->peer = peer;
    chosen->last_use = now;
    return chosen;
}

void ConnectionPool::close(Connection& connection) {
    connection.pair.reset();
    connection.peer.reset();
}

Handshake ConnectionPool::offer(const Connection& connection, std::uint32_t rail) const {
    const Port& port = rail_.port();
    return {port.contact(connection.pair.number()),
            connection.first_packet,
            port.tables().attributes.max_msg_sz,
            rail,
            Outcome::done,
            static_cast<std::uint8_t>(port.mtu()),
            port.limits().local_ca_ack_delay,
            static_cast<std::uint8_t>(can_migrate(port))};
}

std::optional<Terms> ConnectionPool::establish(Connection& connection, const Handshake& peer, unsigned access,
                                               std::size_t rails) const {
    if (peer.mtu < IBV_MTU_256 || peer.longest == 0) fail(TERN_ERR_UNREACHABLE, "the handshake is malformed");
    Path& path = rail_.paths().to(peer.contact);
    const Readiness readiness = rail_.paths().resolve(path);
    if (readiness == Readiness::pending) return std::nullopt;
    if (readiness == Readiness::failed) fail(TERN_ERR_UNREACHABLE, "{}", path.trouble);

    const Terms terms{queue_pair_of(peer.contact),
                      connection.first_packet,
                      static_cast<ibv_mtu>(std::min<unsigned>(path.mtu, peer.mtu)),
                      peer.ack_delay,
                      peer.migrates != 0 && can_migrate(rail_.port()) && path.alternate,
                      access,
                      rails > 1};
    connection.pair.connect(path, terms);
    connection.longest = std::min(peer.longest, rail_.port().tables().attributes.max_msg_sz);
    return terms;
}

} // namespace tern::verbs
