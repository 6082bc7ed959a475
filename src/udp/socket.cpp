#include "udp/socket.hpp"

#include "base/error.hpp"

#include <netinet/udp.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include <cerrno>
#include <cstring>
#include <ctime>

#include <linux/errqueue.h> // after <ctime>, whose timespec it uses

namespace tern::udp {
namespace {

bool set_option(int socket, int level, int name, int value) {
    return setsockopt(socket, level, name, &value, sizeof value) == 0;
}

} // namespace

Socket::Socket(const IpAddress& address, std::size_t buffer_size)
    : address_(address),
      descriptor_(checked(socket(address.is_v4() ? AF_INET : AF_INET6, SOCK_DGRAM | SOCK_CLOEXEC, 0),
                          "open a UDP socket")) {
    set_option(get(), SOL_SOCKET, SO_RCVBUF, static_cast<int>(buffer_size));
    set_option(get(), SOL_SOCKET, SO_SNDBUF, static_cast<int>(buffer_size));
    set_option(get(), SOL_UDP, UDP_GRO, 1);
    // Tern finds each path's MTU itself. Datagrams that are never fragmented also need no IP identifier.
    const bool v4 = address.is_v4();
    set_option(get(), v4 ? SOL_IP : SOL_IPV6, v4 ? IP_MTU_DISCOVER : IPV6_MTU_DISCOVER, IP_PMTUDISC_PROBE);
}

std::size_t Socket::receive_buffer() const {
    int granted = 0;
    socklen_t size = sizeof granted;
    checked(getsockopt(get(), SOL_SOCKET, SO_RCVBUF, &granted, &size), "read a socket's buffer size");
    return static_cast<std::size_t>(granted);
}

bool Socket::can_segment() const { return set_option(get(), SOL_UDP, UDP_SEGMENT, 0); }

bool Socket::try_bind(std::uint16_t port) const {
    const SocketAddress local = address_.at(port);
    return ::bind(get(), &local.any, local.size()) == 0;
}

std::uint16_t Socket::bind(const std::optional<PortRange>& ports) {
    const PortRange range = ports.value_or(PortRange{0, 0});
    for (unsigned port = range.first; port <= range.last; ++port) {
        if (try_bind(static_cast<std::uint16_t>(port))) {
            SocketAddress local{};
            socklen_t size = sizeof local;
            checked(getsockname(get(), &local.any, &size), "learn a UDP socket's port");
            return local.port();
        }
        if (const int error = errno; error != EADDRINUSE || port == 0)
            fail(TERN_ERR_SYSTEM, "cannot listen on UDP port {} of {}: {}", port, address_.text(),
                 std::generic_category().message(error));
    }
    fail(TERN_ERR_SETTING,
         "every port of TERN_UDP_PORTS={}..{} is taken on {}; each rank on this host needs one of its own",
         range.first, range.last, address_.text());
}

bool Socket::connect(const SocketAddress& peer) {
    return try_bind(0) && syscall(SYS_connect, get(), &peer.any, peer.size()) == 0;
}

void Socket::keep_errors() {
    const bool v4 = address_.is_v4();
    set_option(get(), v4 ? SOL_IP : SOL_IPV6, v4 ? IP_RECVERR : IPV6_RECVERR, 1);
}

std::vector<UdpContact> Socket::take_refusals() {
    std::vector<UdpContact> refusals;
    for (;;) {
        SocketAddress to{};
        alignas(cmsghdr) std::array<std::byte, CMSG_SPACE(sizeof(sock_extended_err) + sizeof to)> space;
        msghdr message{.msg_name = &to,
                       .msg_namelen = sizeof to,
                       .msg_control = space.data(),
                       .msg_controllen = space.size()};
        if (syscall(SYS_recvmsg, get(), &message, MSG_ERRQUEUE | MSG_DONTWAIT) < 0) return refusals;

        sock_extended_err error{};
        if (const cmsghdr* control = CMSG_FIRSTHDR(&message))
            std::memcpy(&error, CMSG_DATA(control), sizeof error);
        if (const auto address = IpAddress::from(to.any); address && error.ee_errno == ECONNREFUSED)
            refusals.push_back({address->bytes, to.port()});
    }
}

} // namespace tern::udp
