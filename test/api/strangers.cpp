// An endpoint hands its shared memory to processes of its own user, and to no others.
#include "pair.hpp"

#include "base/address.hpp"
#include "job/process.hpp"

#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>

using namespace tern::test;

namespace {

enum Answer : std::uint8_t { got_memory, got_nothing, could_not_ask };

struct SocketName {
    sockaddr_un address{};
    socklen_t length = sizeof address;
};

// Of the one endpoint that this process has open.
SocketName own_listener() {
    for (const int descriptor : open_descriptors()) {
        SocketName name;
        if (socket_option(descriptor, SO_ACCEPTCONN) == 1 &&
            socket_option(descriptor, SO_DOMAIN) == AF_UNIX &&
            getsockname(descriptor, reinterpret_cast<sockaddr*>(&name.address), &name.length) == 0 &&
            std::string_view(&name.address.sun_path[1]).starts_with("tern"))
            return name;
    }
    unit::fail("the endpoint has no listening socket");
}

// It knows the endpoint's key, so only its user can be held against it.
Answer ask(const SocketName& name, std::uint64_t key, uid_t user) {
    if (setuid(user) != 0) return could_not_ask;
    const int caller = socket(AF_UNIX, SOCK_STREAM, 0);
    if (connect(caller, reinterpret_cast<const sockaddr*>(&name.address), name.length) != 0)
        return could_not_ask;
    send(caller, &key, sizeof key, MSG_NOSIGNAL);
    char byte = 0;
    iovec content{&byte, 1};
    alignas(cmsghdr) std::array<char, 256> control{};
    msghdr answer{.msg_iov = &content,
                  .msg_iovlen = 1,
                  .msg_control = control.data(),
                  .msg_controllen = control.size()};
    if (recvmsg(caller, &answer, 0) < 0) return errno == ECONNRESET ? got_nothing : could_not_ask;
    return CMSG_FIRSTHDR(&answer) != nullptr ? got_memory : got_nothing;
}

int answer_to(tern_endpoint_t* endpoint, uid_t user) {
    const std::uint64_t key = std::bit_cast<tern::Address>(address_of(endpoint)).key;
    const SocketName name = own_listener();
    const pid_t child = fork();
    if (child == 0) _exit(ask(name, key, user));
    int status = 0;
    CHECK(waitpid(child, &status, 0) == child && WIFEXITED(status));
    return WEXITSTATUS(status);
}

} // namespace

TEST(shared_memory_is_handed_only_to_the_same_user) {
    const OwnedEndpoint endpoint = open_endpoint("shm");
    CHECK_EQ(answer_to(endpoint.get(), geteuid()), int{got_memory});
    if (geteuid() == 0)
        CHECK_EQ(answer_to(endpoint.get(), 65534), int{got_nothing});
    else
        std::puts("The refusal is not tested: only root can start a process of another user.");
}

TEST(an_address_with_the_wrong_key_delivers_nothing) {
    for (const char* path : {"shm", "udp"}) {
        const OwnedEndpoint own = open_endpoint(path);
        const OwnedEndpoint stranger = open_endpoint(path, {"TERN_PEER_TIMEOUT=200ms"});
        auto guess = std::bit_cast<tern::Address>(address_of(own.get()));
        guess.key ^= 1;
        const auto address = std::bit_cast<tern_address_t>(guess);
        int peer = 0;
        CHECK_OK(tern_add_peer(stranger.get(), &address, &peer));
        tern_request_t* request = nullptr;
        CHECK_OK(tern_isend(stranger.get(), nullptr, 0, peer, 0, TERN_SEND_SYNC, nullptr, &request));
        CHECK_EQ(tern_wait_for(stranger.get(), &request, patience, nullptr), TERN_ERR_PEER_LOST);
        CHECK_EQ(tern_iprobe(own.get(), TERN_ANY_SOURCE, 0, TERN_ANY_TAG, nullptr), TERN_PENDING);
        CHECK(tern_size(own.get()) == 0 && counter(own.get(), "packets_sent") == 0);
    }
}
