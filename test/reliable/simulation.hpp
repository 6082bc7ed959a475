// Hosts on a network with a clock of its own. The same test always runs the same way.
#pragma once

#include "reliable/host.hpp"

namespace tern::test {

using Frame = std::vector<std::byte>;

// A host's attachment to one rail. Tests may change it at any time, but for its traits.
struct Port {
    LinkTraits traits{.mtu = 1472, .usual_mtu = 1472, .capacity = 2048, .batch = 44};
    Duration latency = 5us;      // on the way to it
    double bytes_per_ns = 1.25;  // of the switch port before it
    std::size_t queue = 4 * MiB; // of that switch port
    std::size_t hop_mtu = 9000;  // longer frames vanish on the way to it
    std::size_t send_limit = 64; // datagrams that it takes in one step
    bool cut = false;            // nothing passes, either way
    bool reports_down = false;
    bool may_narrow = false;
    std::uint8_t identity = 0; // part of its contact

    std::size_t batches_out = 0;
    std::size_t bytes_in = 0;
    std::size_t overflows = 0; // frames that found it holding its capacity
    std::multimap<Time, Frame> arriving;
    std::deque<Frame> arrived;
    Time busy_until{};
    std::size_t sent_in_step = 0;
};

class Simulation {
public:
    Simulation();

    static Time now();

    Host& add_host(const Options& options = {}, std::size_t rails = 1, const Port& model = {});
    Port& port(const Host& host, std::size_t rail = 0);
    // A stopped host makes no calls. Frames wait for it.
    void set_running(const Host& host, bool running);
    // `host` waits on `other` from now on.
    void watch(Host& host, const Host& other);

    // Says how long it took, and fails the test if that passes `limit`.
    Duration run_until(const std::function<bool()>& done, Duration limit = 30s);
    Duration run_until_finished(Duration limit = 30s);
    void run_for(Duration time);
    // Lets time pass in which no host makes a call.
    static void skip(Duration time);

    // Sees each frame as it is sent, and says whether it may go on.
    std::function<bool(const Port& from, const Frame& frame)> filter;

private:
    class PortLink;

    struct Node {
        std::deque<Port> ports;
        std::unique_ptr<Host> host;
        std::vector<PeerId> watched;
        bool running = true;
    };

    Node& node(const Host& host);
    void carry(const Port& from, const Contact& to, Frame frame);
    bool step();
    Time sleep();

    std::deque<Node> nodes_;
    Time watch_at_{};
};

} // namespace tern::test
