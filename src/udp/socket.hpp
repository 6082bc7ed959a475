// A UDP socket on one local address, with the options that Tern needs.
//
// What runs under the endpoint's lock calls the kernel through syscall(), here and in Inbox and Outbox: the C
// library's wrappers are points of thread cancellation.
#pragma once

#include "base/descriptor.hpp"
#include "base/settings.hpp"
#include "udp/ip_address.hpp"

#include <vector>

namespace tern::udp {

class Socket {
public:
    Socket(const IpAddress& address, std::size_t buffer_size);

    [[nodiscard]] int get() const { return descriptor_.get(); }
    // What the kernel has granted, in the bytes that it charges.
    [[nodiscard]] std::size_t receive_buffer() const;
    [[nodiscard]] bool can_segment() const;

    // Takes the first free port of the range, or any port, and says which. Throws Error if there is none.
    std::uint16_t bind(const std::optional<PortRange>& ports);
    // Takes any port, and sends only to this peer from now on. Says whether that worked.
    bool connect(const SocketAddress& peer);

    // Keeps the errors that its datagrams meet. Any of them then fails the next call, whichever peer that is
    // for, so this is not for a socket that carries data.
    void keep_errors();
    // Forgets those errors, and gives the destinations on which nothing listened.
    std::vector<UdpContact> take_refusals();

private:
    [[nodiscard]] bool try_bind(std::uint16_t port) const;

    IpAddress address_;
    Descriptor descriptor_;
};

} // namespace tern::udp
