// The UDP links on real sockets, between network namespaces that this program makes for itself.
#include "base/descriptor.hpp"
#include "base/error.hpp"
#include "reliable/host.hpp"
#include "udp/survey.hpp"
#include "udp/udp.hpp"
#include "unit.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sched.h>

#include <fstream>

namespace tern::test {
namespace {

// Makes this process root in a user namespace, where it may make networks.
void become_root() {
    const uid_t user = geteuid();
    const gid_t group = getegid();
    if (user == 0) return;
    checked(unshare(CLONE_NEWUSER), "make a user namespace");
    std::ofstream("/proc/self/setgroups") << "deny";
    std::ofstream("/proc/self/uid_map") << fmt::format("0 {} 1", user);
    std::ofstream("/proc/self/gid_map") << fmt::format("0 {} 1", group);
}

// A network namespace with its loopback up.
class Machine {
public:
    Machine() {
        become_root();
        checked(unshare(CLONE_NEWNET), "make a network namespace");
        space_ = Descriptor(checked(::open("/proc/self/ns/net", O_RDONLY), "open a network namespace"));
        run("ip link set lo up");
    }

    void enter() const { checked(setns(space_.get(), CLONE_NEWNET), "enter a network namespace"); }

    void run(const std::string& commands) const {
        enter();
        CHECK_EQ(std::system(("set -e; PATH=$PATH:/usr/sbin:/sbin; " + commands).c_str()), 0);
    }

    // Both ends have the same name, and their addresses are the prefix followed by 1 and by 2.
    void connect(const Machine& other, const char* name, const char* prefix, int mtu = 1500,
                 int other_mtu = 1500) const {
        run(fmt::format("ip link add {0} mtu {1} type veth peer name {0} mtu {2} netns /proc/self/fd/{3}",
                        name, mtu, other_mtu, other.space_.get()));
        const char* const suffix = std::strchr(prefix, ':') != nullptr ? "/64 nodad" : "/24";
        for (const Machine* machine : {this, &other})
            machine->run(fmt::format("ip address add {0}{1}{2} dev {3}; ip link set {3} up", prefix,
                                     machine == this ? 1 : 2, suffix, name));
    }

    [[nodiscard]] std::unique_ptr<Host> open(Options options = {}) const {
        enter();
        options.emplace_back("TERN_TRANSPORTS=udp");
        return std::make_unique<Host>(options, udp::open_links, &Clock::now);
    }

private:
    Descriptor space_;
};

// Serves both hosts, and sleeps as an endpoint does whenever neither has work.
void run_until(Host& a, Host& b, const std::function<bool()>& done) {
    const Time limit = Clock::now() + 60s;
    const auto serve = [&] {
        bool progressed = false;
        for (Host* host : {&a, &b}) progressed |= host->pump() || host->network->poll();
        return progressed;
    };
    while (!done()) {
        CHECK(Clock::now() < limit);
        if (serve()) continue;
        const Time wake = std::min({a.network->arm(), b.network->arm(), Clock::now() + 100ms});
        if (serve()) continue;
        std::vector<pollfd> sockets;
        for (Host* host : {&a, &b})
            for (const int socket : host->network->descriptors()) sockets.push_back({socket, POLLIN, 0});
        const timespec nap{0, std::max(wake - Clock::now(), 0ns).count()};
        ppoll(sockets.data(), sockets.size(), &nap, nullptr);
    }
}

void finish(Host& a, Host& b) {
    run_until(a, b, [&] { return a.finished() && b.finished(); });
    CHECK_EQ(a.peer(b).lost + b.peer(a).lost, "");
    CHECK_EQ(a.peer(b).bytes_received, b.peer(a).bytes_sent);
    CHECK_EQ(b.peer(a).bytes_received, a.peer(b).bytes_sent);
    CHECK_EQ(a.stats().packets_foreign + b.stats().packets_foreign, 0);
}

void sweep_sizes(Host& a, Host& b) {
    a.departure = Departure::at_flush;
    for (std::size_t size = 0; size < 1 * MiB; size += size / 4 + 1) {
        a.send(b, size, 3);
        b.send(a, size);
        finish(a, b);
    }
}

void sweep_sizes(const Machine& first, const Machine& second, const Options& options = {}) {
    sweep_sizes(*first.open(options), *second.open(options));
}

TEST(loopback_serves_when_there_is_nothing_else) {
    const Machine machine;
    const DeviceReport best = udp::survey(Settings::defaults()).front();
    CHECK(best.name == "lo" && best.chosen);
    CHECK_CONTAINS(best.reason, "only this host");
    sweep_sizes(machine, machine);
    sweep_sizes(machine, machine, {"TERN_FAULTS=loss=10%,duplicate=5%,reorder=5%"});
    sweep_sizes(machine, machine, {"TERN_MTU=256", "TERN_DEVICES=::1"});
    sweep_sizes(machine, machine, {"TERN_UDP_BUFFER=4K"});
    sweep_sizes(*machine.open({"TERN_MTU=512"}), *machine.open());
}

TEST(hosts_talk_over_ipv4_or_ipv6_with_or_without_offload) {
    for (const char* prefix : {"10.1.0.", "fd00:1::"}) {
        const Machine first, second;
        first.connect(second, "wire", prefix);
        sweep_sizes(first, second);
        for (const Machine* machine : {&first, &second}) machine->run("ethtool -K wire tx off >/dev/null");
        sweep_sizes(first, second);
    }
}

TEST(a_dead_end_bridge_is_passed_over_whatever_its_name) {
    for (const char* name : {"docker0", "eth0"}) {
        const Machine first, second;
        // A container behind it gives it a carrier.
        for (const Machine* machine : {&first, &second})
            machine->run(fmt::format("ip link add {0} up type bridge; ip address add 172.17.0.1/16 dev {0}; "
                                     "ip link add port up master {0} type veth peer name guest; "
                                     "ip link set guest up",
                                     name));
        first.connect(second, "wire", "10.1.0.");
        sweep_sizes(first, second);

        second.run("ip route add blackhole 10.1.0.1");
        first.run("ip route add unreachable 10.1.0.2");
        const auto a = first.open({"TERN_PEER_TIMEOUT=100ms", "TERN_UDP_PORTS=5001"});
        const auto b = second.open({"TERN_UDP_PORTS=5002"});
        a->send(*b, 8);
        run_until(*a, *b, [&] { return a->finished(); });
        CHECK_CONTAINS(a->peer(*b).lost, "from 10.1.0.1:5001 to 10.1.0.2:5002: No route to host");
    }
}

TEST(unequal_and_silently_smaller_mtus_are_found) {
    for (const int mtu : {9000, 1500, 1280}) {
        const Machine first, second;
        first.connect(second, "wire", "10.1.0.", 9000, mtu);
        // Joined segments would pass a veth of any MTU.
        first.run("ethtool -K wire tx-udp-segmentation off");
        const auto a = first.open();
        const auto b = second.open();
        sweep_sizes(*a, *b);
        // Probes go with the traffic, and a busy machine may have dropped some.
        const auto longest = [&] { return a->network->channel(a->add(*b)).max_payload() + 48 + 28; };
        const std::size_t expected = mtu == 1280 ? 1260 : mtu;
        for (int round = 0; round < 64 && longest() != expected; ++round) {
            a->send(*b, 1 * MiB);
            finish(*a, *b);
        }
        CHECK_EQ(longest(), expected);
    }
}

TEST(a_link_that_goes_down_and_up_is_survived) {
    const Machine first, second;
    first.connect(second, "wire", "10.1.0.");
    const auto a = first.open();
    const auto b = second.open();
    a->send(*b, 1 * MiB, 16);
    run_until(*a, *b, [&] { return b->peer(*a).messages_received != 0; });
    first.run("ip link set wire down");
    const Time end = Clock::now() + (unit::full() ? 5000ms : 200ms);
    run_until(*a, *b, [&] { return Clock::now() > end; });
    CHECK(!a->finished());
    first.run("ip link set wire up");
    finish(*a, *b);
}

TEST(a_stream_outlives_either_of_two_rails) {
    const Machine first, second;
    first.connect(second, "left", "10.1.0.");
    first.connect(second, "right", "10.2.0.");
    for (const char* rail : {"left", "right"}) {
        const auto a = first.open({"TERN_DEVICES=Left, 10.2.0.0/16"});
        const auto b = second.open({"TERN_DEVICES=left,right"});
        a->send(*b, 1 * MiB, 32);
        run_until(*a, *b, [&] { return b->peer(*a).messages_received >= 4; });
        second.run(fmt::format("ip link set {} down", rail));
        finish(*a, *b);
        CHECK_EQ(b->peer(*a).messages_received, 32);
        second.run(fmt::format("ip link set {} up", rail));
    }
}

TEST(a_peer_that_closed_before_it_heard_of_us_is_not_waited_for) {
    const Machine machine;
    for (const char* device : {"TERN_DEVICES=127.0.0.1", "TERN_DEVICES=::1"}) {
        const auto a = machine.open({device, "TERN_PEER_TIMEOUT=24h"});
        const auto stopped = machine.open({device});
        const auto closed = machine.open({device});
        closed->network.reset();
        a->send(*stopped, 8);
        a->send(*closed, 8);
        run_until(*a, *a, [&] { return !a->peer(*closed).lost.empty(); });
        CHECK_CONTAINS(a->peer(*closed).lost, "never answered, and its host says that nothing listens");
        finish(*a, *stopped);
    }
}

TEST(ports_come_from_the_range_until_it_is_used_up) {
    const Machine machine;
    const Options options{"TERN_UDP_PORTS=5000-5001"};
    const auto a = machine.open(options);
    const auto b = machine.open(options);
    CHECK(a->address.udp.port == 5000 && b->address.udp.port == 5001);
    CHECK_THROWS(machine.open(options), "every port of TERN_UDP_PORTS=5000..5001 is taken on 127.0.0.1");
}

TEST(what_cannot_work_says_why) {
    const Machine machine;
    CHECK_THROWS(machine.open({"TERN_DEVICES=lo,eth7"}), "names \"eth7\", which matches no usable interface");
    CHECK_THROWS(machine.open({"TERN_DEVICES=10.0.0.0/8"}), "this host has lo (127.0.0.1)");

    const auto a = machine.open({"TERN_DEVICES=127.0.0.0/8"});
    const auto b = machine.open({"TERN_DEVICES=::1/128"});
    a->send(*b, 8);
    run_until(*a, *b, [&] { return !a->peer(*b).lost.empty(); });
    CHECK_CONTAINS(a->peer(*b).lost, "cannot be reached: it listens on [::1]:");

    machine.run("ip link set lo down");
    CHECK_THROWS(machine.open(), "no network interface is usable: this host has lo (down)");
}

} // namespace
} // namespace tern::test
