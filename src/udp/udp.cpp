#include "udp/udp.hpp"

#include "base/error.hpp"
#include "udp/inbox.hpp"
#include "udp/interfaces.hpp"
#include "udp/outbox.hpp"
#include "udp/socket.hpp"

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

LinkTraits traits_of(const Socket& socket, const Choice& choice, const Settings& settings) {
    const std::size_t headers = choice.address.is_v4() ? 20 + 8 : 40 + 8;
    std::size_t mtu = std::max(choice.interface->mtu, headers) - headers;
    if (settings.mtu != 0) mtu = std::min(mtu, settings.mtu);
    mtu = std::clamp(mtu, Link::least_mtu, Link::greatest_mtu);

    // The kernel charges for the memory that holds a datagram, and gives it back late.
    const std::size_t charge = std::max<std::size_t>(2 * mtu, 2 * ethernet_mtu);
    return {.mtu = mtu,
            .usual_mtu = std::min(mtu, ethernet_mtu - headers),
            .capacity = std::max<std::size_t>(socket.receive_buffer() / charge, 1),
            .batch = std::min(Outbox::most_datagrams, Outbox::most_bytes / mtu)};
}

class UdpLink final : public Link {
public:
    UdpLink(const Choice& choice, const Settings& settings)
        : socket_(choice.address, settings.udp_buffer),
          own_{choice.address.bytes, socket_.bind(settings.udp_ports)},
          traits_(traits_of(socket_, choice, settings)), outbox_(socket_.can_segment()) {
        // The others would send from ports outside a firewall's range.
        if (settings.udp_ports) return;
        while (direct_.size() < direct_sockets) direct_.emplace_back(choice.address, settings.udp_buffer);
        knocker_.emplace(choice.address, 64 * KiB);
        knocker_->bind(std::nullopt);
        knocker_->keep_errors();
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
        const Outbox::Result result = peer.direct != 0
                                          ? outbox_.send(direct_[peer.direct - 1].get(), nullptr, datagrams)
                                          : send_addressed(peer, datagrams);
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
        for (const UdpContact& closed : knocker_->take_refusals())
            for (Destination& peer : routes_)
                peer.refused |= peer.contact.port == closed.port && peer.contact.ip == closed.ip;
        Destination& peer = routes_[static_cast<std::size_t>(route)];
        peer.knocks = true;
        return std::exchange(peer.refused, false);
    }

    [[nodiscard]] std::string trouble(RouteId route) const override {
        return route == troubled_route_ && error_ != 0 ? std::generic_category().message(error_) : "";
    }

private:
    struct Destination {
        UdpContact contact;
        std::uint8_t sends = 0;
        std::uint8_t direct = 0; // its place in direct_, counted from 1
        bool knocks = false;     // its next datagram leaves by the knocker
        bool refused = false;
    };

    Outbox::Result send_addressed(Destination& peer, std::span<const Datagram> datagrams) {
        SocketAddress to = IpAddress{peer.contact.ip}.at(peer.contact.port);
        if (std::exchange(peer.knocks, false) && knocker_)
            return outbox_.send(knocker_->get(), &to, datagrams);
        if (direct_used_ < direct_.size() && ++peer.sends == sends_of_a_busy_route &&
            direct_[direct_used_++].connect(to))
            peer.direct = direct_used_;
        return outbox_.send(socket_.get(), &to, datagrams);
    }

    Socket socket_;
    UdpContact own_;
    LinkTraits traits_;
    std::deque<Destination> routes_;
    std::vector<Socket> direct_;
    std::uint8_t direct_used_ = 0;
    std::optional<Socket> knocker_; // hears whether what it sent was refused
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
