#include "shm/door.hpp"

#include "base/bytes.hpp"
#include "base/error.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <csignal>

namespace tern::shm {
namespace {

// The listener and the bell share it, as each type of socket has its own abstract names.
class SocketName {
public:
    explicit SocketName(EndpointId owner) {
        fmt::format_to(&address_.sun_path[1], "tern-{:012x}", static_cast<std::uint64_t>(owner));
    }
    [[nodiscard]] const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&address_); }

    static constexpr socklen_t size = offsetof(sockaddr_un, sun_path) + sizeof "tern-" + 12;

private:
    sockaddr_un address_{AF_UNIX, {}};
};

// A message of one byte, with room for one descriptor.
struct Parcel {
    Parcel() {
        message.msg_iov = &vector;
        message.msg_iovlen = 1;
        message.msg_control = control.data();
        message.msg_controllen = control.size();
    }
    Parcel(const Parcel&) = delete;

    std::byte content{};
    iovec vector{&content, 1};
    alignas(cmsghdr) std::array<std::byte, CMSG_SPACE(sizeof(int))> control{};
    msghdr message{};
};

Descriptor open_socket(int type) {
    return Descriptor(checked(socket(AF_UNIX, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0), "open a Unix socket"));
}

Descriptor bound_socket(int type, EndpointId owner) {
    Descriptor socket = open_socket(type);
    checked(bind(socket.get(), SocketName(owner).get(), SocketName::size), "name a Unix socket");
    return socket;
}

// The process at the other end, if it belongs to this user.
std::optional<pid_t> trusted_process(const Descriptor& socket) {
    ucred other{};
    socklen_t size = sizeof other;
    if (getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &other, &size) != 0 || other.uid != geteuid())
        return std::nullopt;
    return other.pid;
}

// In a user namespace all unmapped users look alike, so the user alone proves too little.
std::optional<std::uint64_t> key_from(const Descriptor& caller) {
    constexpr int patience_ms = 10; // for a caller that lost its core between connecting and sending
    pollfd readable{caller.get(), POLLIN, 0};
    std::uint64_t key = 0;
    if (poll(&readable, 1, patience_ms) != 1 || read(caller.get(), &key, sizeof key) != sizeof key)
        return std::nullopt;
    return key;
}

} // namespace

decltype(Address::host) host_identity() {
    const Descriptor file(
        checked(open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC), "open boot_id in /proc"));
    std::array<char, 36> boot{};
    checked(read(file.get(), boot.data(), boot.size()), "read boot_id in /proc");
    struct stat network{};
    checked(stat("/proc/thread-self/ns/net", &network), "identify the network namespace");

    const std::size_t hash = std::hash<std::string>{}(
        fmt::format("{} {} {}", std::string_view(boot.data(), boot.size()), network.st_ino, geteuid()));
    decltype(Address::host) identity;
    std::memcpy(identity.data(), &hash, identity.size());
    return identity;
}

Door::Door(const Address& owner)
    : key_(owner.key), listener_(bound_socket(SOCK_STREAM, owner.id())),
      bell_(bound_socket(SOCK_DGRAM, owner.id())) {
    checked(listen(listener_.get(), SOMAXCONN), "listen on a Unix socket");
}

bool Door::answer(const Descriptor& memory) const {
    Parcel parcel;
    cmsghdr* const rights = CMSG_FIRSTHDR(&parcel.message);
    *rights = {CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS};
    const int number = memory.get();
    std::memcpy(CMSG_DATA(rights), &number, sizeof number);

    // A caller that gets nothing, as when too many descriptors are in flight, calls again.
    // One that gets an empty parcel gives up.
    while (
        const Descriptor caller{accept4(listener_.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC)}) {
        const auto key = trusted_process(caller) ? key_from(caller) : std::nullopt;
        if (key == key_)
            sendmsg(caller.get(), &parcel.message, MSG_NOSIGNAL);
        else if (key)
            send(caller.get(), &parcel.content, 1, MSG_NOSIGNAL);
    }
    return errno != EMFILE && errno != ENFILE;
}

void Door::silence() const {
    std::array<mmsghdr, 4> rings{};
    recvmmsg(bell_.get(), rings.data(), rings.size(), 0, nullptr);
}

// A ring that fails only lets the sleeper's nap run out.
void Door::ring(EndpointId other) const {
    sendto(bell_.get(), nullptr, 0, MSG_NOSIGNAL, SocketName(other).get(), SocketName::size);
}

Visit::Outcome Visit::advance() {
    if (!socket_) {
        Descriptor socket = open_socket(SOCK_STREAM);
        if (connect(socket.get(), SocketName(host_).get(), SocketName::size) != 0)
            return errno == ECONNREFUSED ? Outcome::nobody_home : Outcome::pending;
        const std::optional<pid_t> process = trusted_process(socket);
        if (!process) return Outcome::nobody_home;
        send(socket.get(), &key_, sizeof key_, MSG_NOSIGNAL);
        process_ = *process;
        socket_ = std::move(socket);
    }

    Parcel parcel;
    const ssize_t received = recvmsg(socket_.get(), &parcel.message, MSG_CMSG_CLOEXEC);
    // A child that the host forked can keep its door standing after it has died.
    if (received < 0 && errno == EAGAIN)
        return process_ != 0 && kill(process_, 0) != 0 && errno == ESRCH ? Outcome::nobody_home
                                                                         : Outcome::pending;
    socket_ = {};
    if ((parcel.message.msg_flags & MSG_CTRUNC) != 0)
        fail(TERN_ERR_SYSTEM, "cannot take a peer's shared memory: too many open files (see ulimit -n)");
    if (received <= 0) return Outcome::pending;
    const cmsghdr* const rights = CMSG_FIRSTHDR(&parcel.message);
    if (rights == nullptr || rights->cmsg_type != SCM_RIGHTS)
        fail(TERN_ERR_UNREACHABLE, "its address has the wrong key");
    int number = -1;
    std::memcpy(&number, CMSG_DATA(rights), sizeof number);
    memory_ = Descriptor(number);
    return Outcome::answered;
}

} // namespace tern::shm
