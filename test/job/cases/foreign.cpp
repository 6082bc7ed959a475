// Datagrams that were meant for another endpoint, such as one of an earlier job on the same port.
#include "../transfer.hpp"

#include "base/address.hpp"

#include <netinet/in.h>
#include <poll.h>
#include <unistd.h>

#include <thread>

namespace tern::test {
namespace {

sockaddr_in loopback(std::uint16_t port) {
    return {.sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
}

Address address_of(tern_endpoint_t* endpoint) {
    tern_address_t address{};
    CHECK_OK(tern_get_address(endpoint, &address));
    return std::bit_cast<Address>(address);
}

// A socket that stands in for an endpoint, to record what is sent to it.
class Relay {
public:
    Relay() {
        sockaddr_in own = loopback(0);
        socklen_t length = sizeof own;
        CHECK(bind(socket_, reinterpret_cast<sockaddr*>(&own), length) == 0);
        CHECK(getsockname(socket_, reinterpret_cast<sockaddr*>(&own), &length) == 0);
        port_ = ntohs(own.sin_port);
    }
    Relay(const Relay&) = delete;
    ~Relay() { close(socket_); }

    [[nodiscard]] std::uint16_t port() const { return port_; }

    [[nodiscard]] std::vector<std::byte> take() const {
        std::vector<std::byte> datagram(64 * kib);
        const ssize_t length = recv(socket_, datagram.data(), datagram.size(), 0);
        CHECK(length > 0);
        datagram.resize(static_cast<std::size_t>(length));
        return datagram;
    }

    void deliver(std::span<const std::byte> datagram, std::uint16_t port) const {
        const sockaddr_in target = loopback(port);
        CHECK(sendto(socket_, datagram.data(), datagram.size(), 0, reinterpret_cast<const sockaddr*>(&target),
                     sizeof target) >= 0);
    }

    [[nodiscard]] bool is_answered() const {
        pollfd watched{socket_, POLLIN, 0};
        return poll(&watched, 1, 100) != 0;
    }

private:
    int socket_ = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    std::uint16_t port_ = 0;
};

// The first datagram of a real conversation with the endpoint at `address`, which never gets it.
std::vector<std::byte> record_greeting(Address address) {
    const Relay relay;
    address.udp.port = relay.port();
    const std::array<const char*, 2> options{"TERN_PEER_TIMEOUT=200ms", nullptr};
    tern_endpoint_t* sender = nullptr;
    CHECK_OK(tern_open(options.data(), &sender));
    const auto diverted = std::bit_cast<tern_address_t>(address);
    int peer = 0;
    CHECK_OK(tern_add_peer(sender, &diverted, &peer));
    CHECK_OK(tern_send(sender, "stale", 5, peer, 0, 0));
    std::vector<std::byte> datagram = relay.take();
    tern_close(sender);
    return datagram;
}

// Needs UDP on the IPv4 loopback interface. Each rank replays only to itself.
void foreign_packets(Job& job) {
    const std::vector<Address> addresses = job.gather(address_of(job.endpoint));
    const Address own = addresses[static_cast<std::size_t>(job.rank)];
    Address earlier_job = own;
    earlier_job.key = scramble(own.key);

    const Relay relay;
    const auto dropped = [&] {
        return counter(job.endpoint, "packets_foreign") + counter(job.endpoint, "packets_malformed");
    };
    std::uint64_t expected = dropped();
    for (const Address& meant_for : {earlier_job, addresses[static_cast<std::size_t>(job.next())]}) {
        const std::vector<std::byte> datagram = record_greeting(meant_for);
        for (const std::size_t length :
             {datagram.size(), datagram.size(), datagram.size() / 2, std::size_t{1}}) {
            relay.deliver(std::span(datagram).first(length), own.udp.port);
            ++expected;
        }
    }
    while (dropped() < expected) {
        CHECK_OK(tern_progress(job.endpoint));
        std::this_thread::sleep_for(1ms);
    }
    CHECK(!relay.is_answered());
    CHECK_THAT(tern_size(job.endpoint), ==, job.size);
    circulate(job, {job.long_length()});
}

const Cases cases{{"foreign_packets", Case::by_name, foreign_packets}};

} // namespace
} // namespace tern::test
