// The contract between reliable/ and a datagram link: one port of a verbs adapter, or one UDP socket.
//
// A link may lose, repeat or reorder datagrams, and checks nothing in them. Every call runs under the
// endpoint's lock, and none blocks. A transport's links are its rails: the first is the one in the Address,
// and rail i talks to the peer's rail i.
#pragma once

#include "base/address.hpp"
#include "base/bytes.hpp"
#include "base/clock.hpp"

#include <string>
#include <vector>

namespace tern {

// Where a link listens: a VerbsContact, or a UdpContact followed by zeros.
using Contact = std::array<std::byte, sizeof(VerbsContact)>;

// Names a route to the link that made it. A route lasts as long as its link.
enum class RouteId : std::uint32_t {};

struct Route {
    RouteId id;
    std::size_t mtu; // the longest datagram that the link knows no reason to refuse; at least Link::least_mtu
    bool may_narrow = false; // the link has yet to learn the path, so only Link::least_mtu is safe unprobed
};

// Whether a link that has a quicker way, beside its usual one, may use it.
enum class Haste : std::uint8_t {
    none,    // it may be making up for a loss, and so takes the usual way
    follows, // if that does not overtake earlier data
    leads    // no earlier data is on its way
};

// Its bytes are `head` and then `body`, which may be empty. Either may be any memory.
struct Datagram {
    Bytes head;
    Bytes body;
    Haste haste = Haste::none; // of the first in a batch

    [[nodiscard]] std::size_t size() const { return head.size() + body.size(); }
};

struct LinkTraits {
    std::size_t mtu;       // the longest datagram that it sends or receives
    std::size_t usual_mtu; // what a new route is trusted with; anything longer is probed first
    std::size_t capacity;  // how many datagrams of `mtu` bytes can wait for receive() before one is dropped
    std::size_t batch;     // how many datagrams of `mtu` bytes one send() moves at the best rate
    Duration least_timeout{}; // where it seldom loses a datagram, a shorter silence only means a busy peer
};

class Link {
public:
    static constexpr std::size_t least_mtu = 256;
    static constexpr std::size_t greatest_mtu = 9000;

    virtual ~Link() = default;

    // They never change.
    [[nodiscard]] virtual LinkTraits traits() const = 0;

    // This link's own. If tend() changes it, peers that can still be reached are told.
    [[nodiscard]] virtual Contact contact() const = 0;
    // That of the first rail of the endpoint with this address.
    [[nodiscard]] virtual Contact contact_in(const Address& address) const = 0;
    // For messages to the user, such as "10.0.0.7:4711" or "LID 12 QP 0x48".
    [[nodiscard]] virtual std::string describe(const Contact& contact) const = 0;

    // Called at the first datagram to a contact, which may come from the wire and is not to be trusted.
    // Throws Error with the cause if it can never be reached. Slow work may go on in the background,
    // while send() takes nothing.
    virtual Route route(const Contact& contact) = 0;

    // Takes the first so many, and has finished with their memory on return. The rest found no room, and are
    // offered again soon. One that cannot be delivered (port down, no path, longer than the path's MTU) is
    // taken and dropped: it never throws.
    virtual std::size_t send(RouteId route, std::span<const Datagram> datagrams) = 0;

    // Some of what has arrived, without the link's own headers, at any alignment. They stay valid until the
    // next receive() or arm(); send() may be called meanwhile. It is called in a tight loop, and so also
    // reaps finished sends.
    virtual std::span<const Bytes> receive() = 0;

    // The links at a route's two ends may exchange notes, which carry the endpoint's key but can be lost or
    // repeated. note() is asked now and then while single datagrams keep the route busy. Both give the note
    // to send, if any: at most 128 bytes, valid until the next call.
    virtual Bytes note(RouteId /*route*/) { return {}; }
    virtual Bytes hear(RouteId /*route*/, Bytes /*note*/) { return {}; }

    // The route has long been silent, so what the link knows of it may be out of date.
    virtual void doubt(RouteId /*route*/) {}

    // Work that is too slow for every poll, such as a port's events. Called every few milliseconds while the
    // endpoint polls, and in the first poll after the one that follows arm(). Says whether the port is up.
    virtual bool tend(Time /*now*/) { return true; }

    // Why datagrams on this route were last dropped on this side, such as "Network is unreachable"; or empty.
    [[nodiscard]] virtual std::string trouble(RouteId /*route*/) const { return {}; }
    // What the user can do about a peer that has never answered.
    [[nodiscard]] virtual std::string_view advice() const {
        return "check that no firewall lies between these addresses, or choose another network with "
               "TERN_DEVICES";
    }

    // Called before each probe of a peer that has never answered. Says whether its host has refused an
    // earlier one since the last call, because nothing listens there.
    virtual bool refused(RouteId /*route*/) { return false; }

    // Before a sleep: makes the next datagram or event leave one of descriptors() readable, and clears what
    // woke the last sleep. One more receive() follows before the sleep.
    virtual void arm() {}
    // When to call receive() at the latest, for work that no descriptor announces.
    [[nodiscard]] virtual Time due() const { return never; }
    [[nodiscard]] virtual std::vector<int> descriptors() const = 0;
};

} // namespace tern
