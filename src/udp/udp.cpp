#include "udp/udp.hpp"

#include "base/descriptor.hpp"
#include "base/error.hpp"
#include "udp/inbox.hpp"
#include "udp/interfaces.hpp"
#include "udp/outbox.hpp"
#include "udp/refusals.hpp"

#include <netinet/udp.h>

#include <algorithm>
#include <deque>

namespace tern::udp {
namespace {

constexpr std::size_t ethernet_mtu = 1500;

// The first few peers to be sent this many batches each get a connected socket, which spares the kernel a
// route look-up in every send. Replies still come to the listening socket.
constexpr std::size_t direct_sockets = 4;
constexpr std::uint8_t sends_of_a_busy_route = 255;

Contact widen(const UdpContact& udp) {
    Contact contact{};
    std::memcpy(contact.data(), &udp, sizeof udp);
    return contact;
}

UdpContact narrow(const Contact& contact) {
    Bytes bytes(contact);
    return *take<UdpContact>(bytes);
}

bool set_option(const Descriptor& socket, int level, int name, int value) {
    return setsockopt(socket.get(), level, name, &value, sizeof value) == 0;
}

Descriptor open_socket(const IpAddress& address, const Settings& settings) {
    const bool v4 = address.is_v4();
    Descriptor socket(
        checked(::socket(v4 ? AF_INET : AF_INET6, SOCK_DGRAM | SOCK_CLOEXEC, 0), "open a UDP socket"));
    set_option(socket, SOL_SOCKET, SO_RCVBUF, static_cast<int>(settings.udp_buffer));
    set_option(socket, SOL_SOCKET, SO_SNDBUF, static_cast<int>(settings.udp_buffer));
    set_option(socket, SOL_UDP, UDP_GRO, 1);
    // Tern finds each path's MTU itself. Datagrams that are never fragmented also need no IP identifier.
    set_option(socket, v4 ? SOL_IP : SOL_IPV6, v4 ? IP_MTU_DISCOVER : IPV6_MTU_DISCOVER, IP_PMTUDISC_PROBE);
    return socket;
}

std::uint16_t bind_port(const Descriptor& socket, const IpAddress& address, const Settings& settings) {
    const PortRange range = settings.udp_ports.value_or(PortRange{0, 0});
    for (unsigned port = range.first; port <= range.last; ++port) {
        SocketAddress local = address.at(static_cast<std::uint16_t>(port));
        socklen_t size = local.size();
        if (bind(socket.get(), &local.any, size) == 0) {
            checked(getsockname(socket.get(), &local.any, &size), "learn a UDP socket's port");
            return local.port();
        }
        if (errno != EADDRINUSE || port == 0)
            fail(TERN_ERR_SYSTEM, "cannot listen on UDP port {} of {}: {}", port, address.text(),
                 std::generic_category().message(errno));
    }
    fail(TERN_ERR_SETTING,
         "every port of TERN_UDP_PORTS={}..{} is taken on {}; each rank on this host needs one of its own",
         range.first, range.last, address.text());
}

LinkTraits traits_of(const Descriptor& socket, const Choice& choice, const Settings& settings) {
    const std::size_t headers = choice.address.is_v4() ? 20 + 8 : 40 + 8;
    std::size_t mtu = std::max(choice.interface->mtu, headers) - headers;
    if (settings.mtu != 0) mtu = std::min(mtu, settings.mtu);
    mtu = std::clamp(mtu, Link::least_mtu, Link::greatest_mtu);

    int granted = 0;
    socklen_t size = sizeof granted;
    checked(getsockopt(socket.get(), SOL_SOCKET, SO_RCVBUF, &granted, &size), "read a socket's buffer size");
    // The kernel charges for the memory that holds a datagram, and gives it back late.
    const std::size_t charge = std::max<std::size_t>(2 * mtu, 2 * ethernet_mtu);
    return {.mtu = mtu,
            .usual_mtu = std::min(mtu, ethernet_mtu - headers),
            .capacity = std::max<std::size_t>(static_cast<std::size_t>(granted) / charge, 1),
            .batch = std::min(Outbox::most_datagrams, Outbox::most_bytes / mtu)};
}

class UdpLink final : public Link {
public:
    UdpLink(const Choice& choice, const Settings& settings)
        : socket_(open_socket(choice.address, settings)), own_{choice.address.bytes,
                                                               bind_port(socket_, choice.address, settings)},
          traits_(traits_of(socket_, choice, settings)),
          outbox_(set_option(socket_, SOL_UDP, UDP_SEGMENT, 0)) {
        // They would send from ports outside a firewall's range.
        if (settings.udp_ports) return;
        while (direct_.size() < direct_sockets) direct_.push_back(open_socket(choice.address, settings));
        knocker_ = open_socket(choice.address, settings);
        bind_port(knocker_, choice.address, settings);
        keep_errors(knocker_.get(), choice.address.is_v4());
    }

    [[nodiscard]] LinkTraits traits() const override { return traits_; }
    [[nodiscard]] Contact contact() const override { return widen(own_); }
    [[nodiscard]] Contact contact_in(const Address& address) const override { return widen(address.udp); }
    [[nodiscard]] std::vector<int> descriptors() const override { return {socket_.get()}; }

    [[nodiscard]] std::string describe(const Contact& contact) const override {
        const auto [ip, port] = narrow(contact);
        const IpAddress address{ip};
        return address.is_v4() ? fmt::format("{}:{}", address.text(), port)
                               : fmt::format("[{}]:{}", address.text(), port);
    }

    Route route(const Contact& contact) override {
        const UdpContact peer = narrow(contact);
        const IpAddress address{peer.ip};
        if (peer.port == 0 || !address.names_one_host())
            fail(TERN_ERR_UNREACHABLE, "{} is not the address of a UDP port", describe(contact));
        if (address.is_v4() != IpAddress{own_.ip}.is_v4())
            fail(
                TERN_ERR_UNREACHABLE,
                "it listens on {} and this endpoint on {}; give TERN_DEVICES a subnet that both hosts are in",
                describe(contact), describe(widen(own_)));
        routes_.push_back({peer});
        return {static_cast<RouteId>(routes_.size() - 1), traits_.mtu};
    }

    std::size_t send(RouteId route, std::span<const Datagram> datagrams) override {
        Destination& peer = routes_[static_cast<std::size_t>(route)];
        Outbox::Result result;
        if (peer.direct != 0) {
            result = outbox_.send(direct_[peer.direct - 1].get(), nullptr, datagrams);
        } else {
            SocketAddress to = IpAddress{peer.contact.ip}.at(peer.contact.port);
            const bool knocks = knocking_ == route;
            knocking_.reset();
            result = outbox_.send(knocks ? knocker_.get() : socket_.get(), &to, datagrams);
            if (!knocks && direct_used_ < direct_.size() && ++peer.sends == sends_of_a_busy_route)
                connect_directly(peer, to);
        }
        if (result.error != 0 || route == troubled_route_) {
            troubled_route_ = route;
            error_ = result.error;
        }
        return result.taken;
    }

    std::span<const Bytes> receive() override { return inbox_.receive(socket_.get()); }
    void arm() override { inbox_.end_rest(); }

    bool refused(RouteId route) override {
        if (!knocker_) return false;
        for (const UdpContact& closed : take_refusals(knocker_.get()))
            for (Destination& peer : routes_)
                peer.refused |= peer.contact.port == closed.port && peer.contact.ip == closed.ip;
        knocking_ = route;
        return std::exchange(routes_[static_cast<std::size_t>(route)].refused, false);
    }

    [[nodiscard]] std::string trouble(RouteId route) const override {
        return route == troubled_route_ && error_ != 0 ? std::generic_category().message(error_) : "";
    }

private:
    struct Destination {
        UdpContact contact;
        std::uint8_t sends = 0;
        std::uint8_t direct = 0; // its place in direct_, counted from 1
        bool refused = false;
    };

    void connect_directly(Destination& peer, const SocketAddress& to) {
        const int socket = direct_[direct_used_++].get();
        const SocketAddress from = IpAddress{own_.ip}.at(0);
        if (bind(socket, &from.any, from.size()) == 0 && connect(socket, &to.any, to.size()) == 0)
            peer.direct = direct_used_;
    }

    Descriptor socket_;
    UdpContact own_;
    LinkTraits traits_;
    std::deque<Destination> routes_;
    std::vector<Descriptor> direct_;
    std::uint8_t direct_used_ = 0;
    Descriptor knocker_; // sends the datagram that follows refused(), and hears its fate
    std::optional<RouteId> knocking_;
    RouteId troubled_route_{};
    int error_ = 0;
    Inbox inbox_;
    Outbox outbox_;
};

} // namespace

std::vector<std::unique_ptr<Link>> open_links(Context& context, Address& own) {
    const std::vector<Interface> interfaces = list_interfaces();
    std::vector<std::unique_ptr<Link>> links;
    for (const Choice& choice : choose_interfaces(interfaces, context.settings)) {
        const Link& link = *links.emplace_back(std::make_unique<UdpLink>(choice, context.settings));
        context.log(
            LogLevel::info, "UDP listens on {} ({}), with datagrams of up to {} bytes and room for {}",
            link.describe(link.contact()), choice.interface->name, link.traits().mtu, link.traits().capacity);
    }
    own.udp = narrow(links.front()->contact());
    own.offer(Transport::udp);
    return links;
}

} // namespace tern::udp
