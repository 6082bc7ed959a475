#include "reliable/simulation.hpp"

#include "base/error.hpp"
#include "unit.hpp"

#include <algorithm>

namespace tern::test {
namespace {

constexpr Duration tick = 4us;
constexpr Duration spin_time = 150us; // after which idle hosts sleep, and rely on what arm() says
constexpr Duration watch_interval = 100ms;

// A Network takes its clock as a plain function.
Time simulated_time;

struct Place {
    std::uint8_t node;
    std::uint8_t rail;
    std::uint8_t identity;

    static Place of(const Contact& contact) {
        Bytes bytes(contact);
        return *take<Place>(bytes);
    }
    [[nodiscard]] Contact contact() const { return {std::byte{node}, std::byte{rail}, std::byte{identity}}; }
};

} // namespace

class Simulation::PortLink final : public Link {
public:
    PortLink(Simulation& simulation, Port& port, Place place)
        : simulation_(simulation), port_(port), place_(place) {}

    [[nodiscard]] LinkTraits traits() const override { return port_.traits; }
    [[nodiscard]] Contact contact() const override {
        return Place{place_.node, place_.rail, port_.identity}.contact();
    }
    [[nodiscard]] Contact contact_in(const Address& address) const override {
        return std::bit_cast<Contact>(address.verbs);
    }
    [[nodiscard]] std::string describe(const Contact& contact) const override {
        return fmt::format("port {}", Place::of(contact).node);
    }
    bool tend(Time /*now*/) override { return !port_.reports_down; }
    [[nodiscard]] std::vector<int> descriptors() const override { return {}; }

    Route route(const Contact& contact) override {
        if (Place::of(contact).node >= simulation_.nodes_.size()) fail(TERN_ERR_UNREACHABLE, "no such port");
        routes_.push_back(contact);
        return {static_cast<RouteId>(routes_.size() - 1), port_.traits.mtu, port_.may_narrow};
    }

    std::size_t send(RouteId route, std::span<const Datagram> datagrams) override {
        const std::size_t room = port_.send_limit - std::min(port_.send_limit, port_.sent_in_step);
        datagrams = datagrams.first(std::min(datagrams.size(), room));
        port_.sent_in_step += datagrams.size();
        ++port_.batches_out;
        for (const Datagram& datagram : datagrams) {
            CHECK_LE(datagram.size(), port_.traits.mtu);
            Frame frame(datagram.size());
            copy_bytes(frame.data(), datagram.head);
            copy_bytes(frame.data() + datagram.head.size(), datagram.body);
            simulation_.carry(port_, routes_.at(static_cast<std::size_t>(route)), std::move(frame));
        }
        return datagrams.size();
    }

    std::span<const Bytes> receive() override {
        frames_.clear();
        for (; !port_.arrived.empty() && frames_.size() < 32; port_.arrived.pop_front())
            frames_.push_back(std::move(port_.arrived.front()));
        views_.assign(frames_.begin(), frames_.end());
        return views_;
    }

private:
    Simulation& simulation_;
    Port& port_;
    Place place_;
    std::vector<Contact> routes_;
    std::vector<Frame> frames_;
    std::vector<Bytes> views_;
};

Simulation::Simulation() { simulated_time = Time(1h); }

Time Simulation::now() { return simulated_time; }

void Simulation::skip(Duration time) { simulated_time += time; }

Host& Simulation::add_host(const Options& options, std::size_t rails, const Port& model) {
    const auto index = static_cast<std::uint8_t>(nodes_.size());
    Node& node = nodes_.emplace_back();
    const auto open_links = [&](Context& /*context*/, Address& own) {
        Links links;
        for (std::uint8_t rail = 0; links.size() < rails; ++rail)
            links.push_back(
                std::make_unique<PortLink>(*this, node.ports.emplace_back(model), Place{index, rail}));
        own.verbs = std::bit_cast<VerbsContact>(links.front()->contact());
        return links;
    };
    node.host = std::make_unique<Host>(options, open_links, &now);
    return *node.host;
}

Simulation::Node& Simulation::node(const Host& host) {
    return *std::find_if(nodes_.begin(), nodes_.end(),
                         [&](const Node& node) { return node.host.get() == &host; });
}

Port& Simulation::port(const Host& host, std::size_t rail) { return node(host).ports.at(rail); }

void Simulation::set_running(const Host& host, bool running) { node(host).running = running; }

void Simulation::watch(Host& host, const Host& other) { node(host).watched.push_back(host.add(other)); }

void Simulation::carry(const Port& from, const Contact& to, Frame frame) {
    const Place place = Place::of(to);
    Port& port = nodes_.at(place.node).ports.at(place.rail);
    if (filter && !filter(from, frame)) return;
    if (from.cut || port.cut || port.identity != place.identity) return;
    if (frame.size() > std::min(port.hop_mtu, port.traits.mtu)) return;

    const Time start = std::max(port.busy_until, now());
    const double backlog = static_cast<double>((start - now()).count()) * port.bytes_per_ns;
    if (static_cast<std::size_t>(backlog) + frame.size() > port.queue) return;
    port.busy_until =
        start + Duration(static_cast<int>(static_cast<double>(frame.size()) / port.bytes_per_ns));
    port.bytes_in += frame.size();
    port.arriving.emplace(port.busy_until + port.latency, std::move(frame));
}

// Gives each host a turn, and says whether any had work.
bool Simulation::step() {
    const bool watching = now() >= watch_at_;
    if (watching) watch_at_ = now() + watch_interval;
    bool progressed = false;
    for (Node& node : nodes_) {
        for (Port& port : node.ports) {
            port.sent_in_step = 0;
            while (!port.arriving.empty() && port.arriving.begin()->first <= now()) {
                Frame frame = std::move(port.arriving.extract(port.arriving.begin()).mapped());
                if (port.arrived.size() < port.traits.capacity)
                    port.arrived.push_back(std::move(frame));
                else
                    ++port.overflows;
            }
        }
        if (!node.running) continue;
        progressed |= node.host->pump();
        if (watching)
            for (const PeerId peer : node.watched) node.host->network->watch(peer);
        progressed |= node.host->network->poll();
    }
    return progressed;
}

// Says when the first host wakes.
Time Simulation::sleep() {
    Time wake = watch_at_;
    for (Node& node : nodes_)
        if (node.running) wake = std::min(wake, node.host->network->arm());
    for (Node& node : nodes_)
        for (const Port& port : node.ports)
            if (node.running && !port.arriving.empty()) wake = std::min(wake, port.arriving.begin()->first);
    return wake;
}

Duration Simulation::run_until(const std::function<bool()>& done, Duration limit) {
    const Time start = now();
    for (Time last_work = start; !done();) {
        CHECK_LE(now() - start, limit);
        if (step()) last_work = now();
        simulated_time = std::max(now() + tick, now() - last_work < spin_time || done() ? now() : sleep());
    }
    return now() - start;
}

Duration Simulation::run_until_finished(Duration limit) {
    const auto finished = [](const Node& node) { return !node.running || node.host->finished(); };
    return run_until([&] { return std::all_of(nodes_.begin(), nodes_.end(), finished); }, limit);
}

void Simulation::run_for(Duration time) {
    const Time end = now() + time;
    watch_at_ = std::min(watch_at_, end);
    run_until(
        [&] {
            watch_at_ = std::min(watch_at_, end);
            return now() >= end;
        },
        time + 1s);
}

} // namespace tern::test
