// IPv4 and IPv6 addresses in one form.
#pragma once

#include "base/address.hpp"

#include <netinet/in.h>

#include <optional>
#include <string>

namespace tern::udp {

union SocketAddress {
    sockaddr any;
    sockaddr_in v4;
    sockaddr_in6 v6;

    [[nodiscard]] socklen_t size() const { return any.sa_family == AF_INET ? sizeof v4 : sizeof v6; }
    [[nodiscard]] std::uint16_t port() const {
        return ntohs(any.sa_family == AF_INET ? v4.sin_port : v6.sin6_port);
    }
};

struct IpAddress {
    std::array<std::uint8_t, 16> bytes; // IPv6, or IPv4 mapped into it

    // Nothing for another family.
    static std::optional<IpAddress> from(const sockaddr& address);
    static std::optional<IpAddress> parse(const std::string& text);

    [[nodiscard]] bool is_v4() const;
    [[nodiscard]] bool is_link_local() const;
    [[nodiscard]] bool names_one_host() const;
    [[nodiscard]] SocketAddress at(std::uint16_t port) const;
    [[nodiscard]] std::string text() const;
};

struct Subnet {
    IpAddress base;
    unsigned bits; // of all 128

    // "10.1.0.0/16", "fd00::/8", or a single address.
    static std::optional<Subnet> parse(std::string_view text);

    [[nodiscard]] bool contains(const IpAddress& address) const;
};

} // namespace tern::udp
