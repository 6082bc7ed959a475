// Adding peers, and naming them.
#include "protocol/protocol.hpp"

#include "base/error.hpp"
#include "base/host_name.hpp"

#include <arpa/inet.h>

namespace tern {

Protocol::Protocol(Context& context, Reach reach)
    : context_(context), directory_(reach.job_size), transports_(context, reach, *this, *this),
      credit_(context, outbox_, allowance_of(transports_.own()), reach.job_size), job_size_(reach.job_size) {
    peers_.reserve(reach.job_size);
    requests_.on_unseen_failure = [this](const Request& request) {
        context_.log(LogLevel::error, "a request that the program had given up failed: {}", explain(request));
    };
}

Protocol::~Protocol() = default;

PeerId Protocol::introduce(const Address& address) {
    const Address& own = transports_.own();
    if (address.version != wire_version)
        fail(TERN_ERR_UNREACHABLE,
             "rank {} speaks wire version {}, and this one speaks {}: all must run the same release of Tern",
             peer_count(), address.version, wire_version);
    if (const auto known = directory_.find(address.id())) return *known;

    const auto transport = transports_.choose(address);
    if (!transport)
        fail(TERN_ERR_UNREACHABLE,
             "no transport leads to rank {}, which offers {} {}, where this one offers {}: "
             "give them a TERN_TRANSPORTS that both can use",
             peer_count(), offered_by(address),
             address.host == own.host ? "on this host" : "from another host, user or network namespace",
             offered_by(own));

    peers_.emplace_back();
    ++peer_count_;
    const PeerId peer = directory_.add(address);
    transports_.expect(peer, *transport);
    return peer;
}

Peer& Protocol::connect(PeerId id) {
    const Transport transport = *transports_.choose(directory_[id]);
    auto& peer = peers_[static_cast<std::size_t>(id)];
    peer = std::make_unique<Peer>(id, transports_.connect(id, transport));
    peer->direct = transport == Transport::shm && observer == nullptr;
    peer->credit = allowance_of(directory_[id]);
    credit_.open_account(*peer);
    context_.log(LogLevel::debug, "reaching rank {} by {}", static_cast<std::uint32_t>(id),
                 name_of(transport));
    return *peer;
}

std::string Protocol::host_of(PeerId peer) const {
    if (static_cast<std::size_t>(peer) < job_size_) return host_names(peer);
    const Address& address = directory_[peer];
    if (address.host == transports_.own().host) return host_name();
    std::array<char, INET6_ADDRSTRLEN> name{};
    inet_ntop(AF_INET6, address.offers(Transport::udp) ? &address.udp.ip : &address.verbs.gid, name.data(),
              name.size());
    return name.data();
}

std::string Protocol::describe(PeerId peer) const {
    return fmt::format("rank {} on host {}", static_cast<std::uint32_t>(peer), host_of(peer));
}

} // namespace tern
