// This host's network interfaces, and which of them to use.
#pragma once

#include "base/settings.hpp"
#include "udp/ip_address.hpp"

#include <span>

namespace tern::udp {

struct Interface {
    // How likely it is to lead to other hosts, best first.
    enum class Reach : std::uint8_t { outward, virtual_link, bridge, loopback };

    std::string name;
    std::vector<IpAddress> addresses; // IPv4 first, and none that is link-local
    std::size_t mtu = 0;
    std::uint32_t megabits = 0; // 0 if unknown
    Reach reach = Reach::outward;
    bool up = false;
    bool carrier = false;
    bool default_route = false;
    std::optional<unsigned> distance;

    // Why it is not chosen unless it is named; empty if it may be.
    [[nodiscard]] std::string_view flaw() const;
};

// Best first.
std::vector<Interface> list_interfaces();
void rank_interfaces(std::vector<Interface>& interfaces);

struct Choice {
    const Interface* interface;
    IpAddress address;
};

// A rail for each name in TERN_DEVICES, or the best interface if it is empty. Throws Error if there is none.
std::vector<Choice> choose_interfaces(std::span<const Interface> ranked, const Settings& settings);

} // namespace tern::udp
