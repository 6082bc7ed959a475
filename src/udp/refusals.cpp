#include "udp/refusals.hpp"

#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <ctime>

#include <linux/errqueue.h> // after <ctime>, whose timespec it uses

namespace tern::udp {

void keep_errors(int socket, bool v4) {
    const int on = 1;
    setsockopt(socket, v4 ? SOL_IP : SOL_IPV6, v4 ? IP_RECVERR : IPV6_RECVERR, &on, sizeof on);
}

std::vector<UdpContact> take_refusals(int socket) {
    std::vector<UdpContact> refusals;
    for (;;) {
        SocketAddress to{};
        alignas(cmsghdr) std::array<std::byte, CMSG_SPACE(sizeof(sock_extended_err) + sizeof to)> space;
        msghdr message{.msg_name = &to,
                       .msg_namelen = sizeof to,
                       .msg_control = space.data(),
                       .msg_controllen = space.size()};
        if (syscall(SYS_recvmsg, socket, &message, MSG_ERRQUEUE | MSG_DONTWAIT) < 0) return refusals;

        sock_extended_err error{};
        if (const cmsghdr* control = CMSG_FIRSTHDR(&message))
            std::memcpy(&error, CMSG_DATA(control), sizeof error);
        if (const auto address = IpAddress::from(to.any); address && error.ee_errno == ECONNREFUSED)
            refusals.push_back({address->bytes, to.port()});
    }
}

} // namespace tern::udp
