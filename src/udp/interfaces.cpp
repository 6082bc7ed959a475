#include "udp/interfaces.hpp"

#include "base/descriptor.hpp"
#include "base/error.hpp"
#include "base/units.hpp"
#include "boot/locality.hpp"

#include <ifaddrs.h>
#include <net/if.h>
#include <sys/ioctl.h>

#include <linux/ethtool.h>
#include <linux/if.h>
#include <linux/sockios.h>

#include <algorithm>
#include <fstream>
#include <memory>

namespace tern::udp {
namespace {

using Reach = Interface::Reach;

// The names in one of the kernel's routing tables whose rows have nothing but zeros in a mask column.
void add_default_routes(std::vector<std::string>& names, const char* table, std::size_t name_column,
                        std::size_t mask_column) {
    std::ifstream file(table);
    for (std::string line; std::getline(file, line);) {
        const std::vector<std::string_view> row = split(line, " \t");
        if (row.size() > std::max(name_column, mask_column) &&
            row[mask_column].find_first_not_of('0') == std::string_view::npos)
            names.emplace_back(row[name_column]);
    }
}

// Containers and virtual machines leave bridges behind, with the same address on every host, so the driver
// decides and not the name. The default route shows that one does lead somewhere.
Reach reach_of(std::string_view driver, bool default_route) {
    if (default_route) return Reach::outward;
    if (driver == "bridge" || driver == "openvswitch" || driver == "dummy") return Reach::bridge;
    if (driver.empty() || driver == "veth" || driver == "tun" || driver == "vxlan" || driver == "wireguard")
        return Reach::virtual_link;
    return Reach::outward;
}

Interface inspect(const ifaddrs& entry, const Descriptor& socket,
                  std::span<const std::string> default_routes) {
    Interface interface{.name = entry.ifa_name,
                        .up = (entry.ifa_flags & IFF_UP) != 0,
                        .carrier = (entry.ifa_flags & IFF_LOWER_UP) != 0};
    ifreq request{};
    interface.name.copy(request.ifr_name, IFNAMSIZ - 1);
    if (ioctl(socket.get(), SIOCGIFMTU, &request) == 0)
        interface.mtu = static_cast<std::size_t>(request.ifr_mtu);
    if ((entry.ifa_flags & IFF_LOOPBACK) != 0) {
        interface.reach = Reach::loopback;
        return interface;
    }

    const auto ask_driver = [&](auto& query) {
        request.ifr_data = reinterpret_cast<char*>(&query);
        return ioctl(socket.get(), SIOCETHTOOL, &request) == 0;
    };
    ethtool_cmd link{.cmd = ETHTOOL_GSET};
    if (ask_driver(link) && ethtool_cmd_speed(&link) != static_cast<std::uint32_t>(SPEED_UNKNOWN))
        interface.megabits = ethtool_cmd_speed(&link);
    ethtool_drvinfo driver{.cmd = ETHTOOL_GDRVINFO};
    interface.default_route = std::count(default_routes.begin(), default_routes.end(), interface.name) != 0;
    interface.reach = reach_of(ask_driver(driver) ? driver.driver : "", interface.default_route);
    return interface;
}

// Only equally good candidates are worth loading the topology for.
void measure_distances(std::span<Interface> ranked) {
    std::vector<std::string> names;
    for (const Interface& interface : ranked) {
        if (!interface.flaw().empty() || interface.reach != Reach::outward ||
            interface.megabits != ranked.front().megabits)
            break;
        names.push_back(interface.name);
    }
    if (names.size() < 2) return;
    const std::vector<unsigned> distances = boot::device_distances(names);
    for (std::size_t i = 0; i < distances.size(); ++i) ranked[i].distance = distances[i];
}

std::string list(std::span<const Interface> interfaces) {
    std::string text;
    for (const Interface& interface : interfaces) {
        const std::string_view flaw = interface.flaw();
        text += fmt::format("{}{} ({})", text.empty() ? "" : ", ", interface.name,
                            flaw.empty() ? interface.addresses.front().text() : std::string(flaw));
    }
    return text;
}

// One that is named may lack a carrier, since a rail can come back.
std::optional<Choice> find_named(std::span<const Interface> ranked, const std::string& name) {
    const std::optional<Subnet> subnet = Subnet::parse(name);
    for (const Interface& interface : ranked) {
        if (!interface.up) continue;
        for (const IpAddress& address : interface.addresses)
            if (subnet ? subnet->contains(address) : folded(name) == folded(interface.name))
                return Choice{&interface, address};
    }
    return std::nullopt;
}

} // namespace

std::string_view Interface::flaw() const {
    if (!up) return "down";
    if (addresses.empty()) return "no address beyond a link-local one";
    return carrier ? "" : "no carrier";
}

std::vector<Interface> list_interfaces() {
    ifaddrs* first = nullptr;
    checked(getifaddrs(&first), "list the network interfaces");
    const std::unique_ptr<ifaddrs, decltype(&freeifaddrs)> entries(first, freeifaddrs);
    const Descriptor socket(checked(::socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0), "open a UDP socket"));
    std::vector<std::string> default_routes;
    add_default_routes(default_routes, "/proc/thread-self/net/route", 0, 7);
    add_default_routes(default_routes, "/proc/thread-self/net/ipv6_route", 9, 1);

    // The kernel lists every link, then the IPv4 addresses, then the IPv6 ones.
    std::vector<Interface> interfaces;
    for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
        auto interface = std::find_if(interfaces.begin(), interfaces.end(),
                                      [&](const Interface& each) { return each.name == entry->ifa_name; });
        if (interface == interfaces.end())
            interface = interfaces.insert(interface, inspect(*entry, socket, default_routes));
        const auto address = entry->ifa_addr != nullptr ? IpAddress::from(*entry->ifa_addr) : std::nullopt;
        if (address && !address->is_link_local()) interface->addresses.push_back(*address);
    }
    rank_interfaces(interfaces);
    measure_distances(interfaces);
    rank_interfaces(interfaces);
    return interfaces;
}

void rank_interfaces(std::vector<Interface>& interfaces) {
    const auto rank = [](const Interface& interface) {
        return std::tuple(!interface.flaw().empty(), interface.reach, -std::int64_t{interface.megabits},
                          interface.distance, !interface.default_route);
    };
    std::stable_sort(interfaces.begin(), interfaces.end(),
                     [&](const Interface& left, const Interface& right) { return rank(left) < rank(right); });
}

std::vector<Choice> choose_interfaces(std::span<const Interface> ranked, const Settings& settings) {
    if (settings.devices.empty()) {
        if (ranked.empty() || !ranked.front().flaw().empty())
            fail(TERN_ERR_SYSTEM, "no network interface is usable: this host has {}", list(ranked));
        return {{&ranked.front(), ranked.front().addresses.front()}};
    }

    std::vector<Choice> choices;
    const std::string* missing = nullptr;
    for (const std::string& name : settings.devices) {
        if (const std::optional<Choice> choice = find_named(ranked, name))
            choices.push_back(*choice);
        else if (missing == nullptr)
            missing = &name;
    }
    // The other names may be those of verbs devices.
    if (missing != nullptr && (choices.empty() || !settings.allows(Transport::verbs)))
        fail(TERN_ERR_SETTING,
             "TERN_DEVICES names \"{}\", which matches no usable interface: this host has {}", *missing,
             list(ranked));
    return choices;
}

} // namespace tern::udp
