#include "udp/ip_address.hpp"

#include "base/units.hpp"

#include <arpa/inet.h>

#include <algorithm>
#include <cstring>

namespace tern::udp {
namespace {

constexpr std::size_t v4_offset = 12;
constexpr IpAddress v4_prefix{{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff}};

} // namespace

std::optional<IpAddress> IpAddress::from(const sockaddr& address) {
    IpAddress ip = v4_prefix;
    if (address.sa_family == AF_INET)
        std::memcpy(&ip.bytes[v4_offset], &reinterpret_cast<const sockaddr_in&>(address).sin_addr, 4);
    else if (address.sa_family == AF_INET6)
        std::memcpy(ip.bytes.data(), &reinterpret_cast<const sockaddr_in6&>(address).sin6_addr, 16);
    else
        return std::nullopt;
    return ip;
}

std::optional<IpAddress> IpAddress::parse(const std::string& text) {
    IpAddress ip = v4_prefix;
    if (inet_pton(AF_INET, text.c_str(), &ip.bytes[v4_offset]) == 1) return ip;
    if (inet_pton(AF_INET6, text.c_str(), ip.bytes.data()) == 1) return ip;
    return std::nullopt;
}

bool IpAddress::is_v4() const { return std::memcmp(bytes.data(), v4_prefix.bytes.data(), v4_offset) == 0; }

bool IpAddress::is_link_local() const { return bytes[0] == 0xfe && (bytes[1] & 0xc0) == 0x80; }

bool IpAddress::names_one_host() const {
    if (is_v4()) return bytes[v4_offset] != 0 && bytes[v4_offset] < 224;
    return bytes != IpAddress{}.bytes && bytes[0] != 0xff;
}

SocketAddress IpAddress::at(std::uint16_t port) const {
    SocketAddress address;
    if (is_v4()) {
        address.v4 = {.sin_family = AF_INET, .sin_port = htons(port)};
        std::memcpy(&address.v4.sin_addr, &bytes[v4_offset], 4);
    } else {
        address.v6 = {.sin6_family = AF_INET6, .sin6_port = htons(port)};
        std::memcpy(&address.v6.sin6_addr, bytes.data(), 16);
    }
    return address;
}

std::string IpAddress::text() const {
    std::array<char, INET6_ADDRSTRLEN> text{};
    return inet_ntop(is_v4() ? AF_INET : AF_INET6, &bytes[is_v4() ? v4_offset : 0], text.data(), text.size());
}

std::optional<Subnet> Subnet::parse(std::string_view text) {
    const std::size_t slash = text.find('/');
    const auto base = IpAddress::parse(std::string(trimmed(text.substr(0, slash))));
    if (!base) return std::nullopt;
    const unsigned width = base->is_v4() ? 32 : 128;
    const auto prefix = slash == std::string_view::npos ? width : parse_count(text.substr(slash + 1));
    if (!prefix || *prefix > width) return std::nullopt;
    return Subnet{*base, 128 - width + static_cast<unsigned>(*prefix)};
}

bool Subnet::contains(const IpAddress& address) const {
    for (unsigned bit = 0; bit < bits; ++bit)
        if (((base.bytes[bit / 8] ^ address.bytes[bit / 8]) & 0x80 >> bit % 8) != 0) return false;
    return base.is_v4() == address.is_v4();
}

} // namespace tern::udp
