// Which interface is chosen, on hosts that are only described.
#include "udp/interfaces.hpp"
#include "unit.hpp"

namespace tern::udp {
namespace {

using Reach = Interface::Reach;

Interface interface(const char* name, const char* address, Reach reach, std::uint32_t megabits = 0) {
    return {name, {*IpAddress::parse(address)}, 1500, megabits, reach, true, true};
}

std::string chosen(std::vector<Interface> interfaces, const Names& devices = {}) {
    Settings settings = Settings::defaults();
    settings.devices = devices;
    rank_interfaces(interfaces);
    std::string names;
    for (const Choice& choice : choose_interfaces(interfaces, settings))
        names += choice.interface->name + ";";
    return names;
}

TEST(the_fastest_real_interface_wins_and_then_the_nearest) {
    std::vector host{interface("lo", "127.0.0.1", Reach::loopback),
                     interface("virbr0", "192.168.122.1", Reach::bridge, 400'000),
                     interface("tap0", "10.9.0.1", Reach::virtual_link, 200'000),
                     interface("eno1", "10.0.0.1", Reach::outward, 1000),
                     interface("ens1", "10.1.0.1", Reach::outward, 100'000),
                     interface("ens2", "10.2.0.1", Reach::outward, 100'000)};
    host[3].default_route = true;
    host[4].distance = 20;
    host[5].distance = 10;
    for (const char* best : {"ens2;", "ens1;", "eno1;", "tap0;", "virbr0;", "lo;"}) {
        CHECK_EQ(chosen(host), best);
        for (Interface& each : host) each.carrier &= each.name + ";" != best;
    }
    CHECK_THROWS(chosen(host), "ens1 (no carrier)");
}

TEST(named_interfaces_become_rails_in_the_order_given) {
    const std::vector host{interface("eth0", "10.1.0.1", Reach::outward),
                           interface("eth1", "fd00:7::1", Reach::outward)};
    CHECK_EQ(chosen(host, {"ETH1", "10.1.0.0/15"}), "eth1;eth0;");
    CHECK_EQ(chosen(host, {"mlx5_0:1", "FD00::/29"}), "eth1;");
    CHECK_EQ(chosen(host, {"::/0", "0.0.0.0/0"}), "eth1;eth0;");
    for (const char* wrong : {"10.0.0.0/16", "fd00::/30", "10.1.0.2", "10.1.0.1/33", "10.1.0.1/", "eth"})
        CHECK_THROWS(chosen(host, {wrong}), "matches no usable interface");
}

TEST(only_one_hosts_address_can_be_a_peers) {
    for (const char* good : {"127.0.0.1", "10.0.0.255", "::1", "fd00::1"})
        CHECK(IpAddress::parse(good)->names_one_host());
    for (const char* bad : {"0.0.0.0", "224.0.0.1", "255.255.255.255", "::", "ff02::1"})
        CHECK(!IpAddress::parse(bad)->names_one_host());
}

} // namespace
} // namespace tern::udp
