#include "verbs/choice.hpp"

#include "base/units.hpp"
#include "boot/locality.hpp"
#include "verbs/survey.hpp"

#include <arpa/inet.h>
#include <net/if.h>

#include <algorithm>
#include <ranges>
#include <tuple>

namespace tern::verbs {
namespace {

constexpr Count greatest_ethernet_priority = 7;

// In Gbit/s. Both attributes are single bits.
unsigned speed_of(const ibv_port_attr& port) {
    constexpr std::array lanes{1U, 4U, 8U, 12U, 2U, 0U, 0U, 0U, 0U};
    constexpr std::array tenths_per_lane{25U, 50U, 100U, 100U, 140U, 250U, 500U, 1000U, 0U};
    return lanes[static_cast<std::size_t>(std::countr_zero(port.active_width))] *
           tenths_per_lane[static_cast<std::size_t>(std::countr_zero(port.active_speed))] / 10;
}

bool on_ethernet(const ibv_port_attr& port) { return port.link_layer == IBV_LINK_LAYER_ETHERNET; }

bool usable(const Candidate& candidate) { return candidate.fault == TERN_OK; }

bool answers_to(const Candidate& candidate, const std::string& name) {
    const std::array<std::string, 2> devices{ibv_get_device_name(candidate.device),
                                             std::to_string(candidate.device_number)};
    return std::ranges::any_of(devices, [&, typed = folded(name)](const std::string& device) {
        return typed == folded(device) || typed == folded(fmt::format("{}:{}", device, candidate.port));
    });
}

bool carries(const Candidate& candidate, unsigned interface) {
    return interface != 0 && candidate.tables &&
           std::ranges::contains(candidate.tables->gids, interface, &GidEntry::interface);
}

bool is_subnet_or_address(const std::string& name) {
    const std::string address = name.substr(0, name.find('/'));
    in6_addr parsed{};
    return ::inet_pton(AF_INET, address.c_str(), &parsed) == 1 ||
           ::inet_pton(AF_INET6, address.c_str(), &parsed) == 1;
}

} // namespace

Choice::Choice(const Settings& settings) : settings_(settings), devices_(ibv_get_device_list(nullptr)) {
    // A kernel without RDMA support gives no list at all.
    for (std::size_t number = 0; devices_ && devices_.get()[number] != nullptr; ++number)
        examine(*devices_.get()[number], number);
    for (Candidate& candidate : candidates_) judge(candidate);
    for (const std::string& name : settings.devices) choose_named(name);
    if (!named_) choose_best();
}

void Choice::examine(ibv_device& device, std::size_t number) {
    const auto add = [&](std::uint8_t port) -> Candidate& {
        return candidates_.emplace_back(
            Candidate{&device, number, port, 0, {fmt::format("{}:{}", ibv_get_device_name(&device), port)}});
    };
    std::uint8_t port = 1;
    try {
        if (device.transport_type == IBV_TRANSPORT_IWARP) fail(TERN_ERR_SYSTEM, "iWARP has no datagrams");
        const Owned<ibv_context, ibv_close_device> context(made(ibv_open_device(&device), "open the device"));
        ibv_device_attr attributes{};
        succeed(ibv_query_device(context.get(), &attributes), "query the device");
        for (unsigned left = attributes.phys_port_cnt; left > 0; --left, ++port) {
            PortTables tables(*context, port);
            add(port).tables = std::move(tables);
        }
    } catch (const Error& error) {
        Candidate& candidate = add(port);
        candidate.fault = error.result();
        candidate.report.reason = error.what();
    }
}

void Choice::judge(Candidate& candidate) const {
    if (!candidate.tables) return;
    const PortTables& tables = *candidate.tables;
    const ibv_port_attr& port = tables.attributes;
    DeviceReport& report = candidate.report;
    report.link = fmt::format("{}, {}, {} Gbit/s, MTU {}", on_ethernet(port) ? "RoCE" : "InfiniBand",
                              tables.active() ? "active" : "down", speed_of(port), bytes_in(port.active_mtu));
    report.addresses.clear();
    for (const GidEntry& entry : tables.gids) report.addresses.push_back(describe(entry));
    try {
        if (!tables.active())
            fail(TERN_ERR_SYSTEM, "the port is not active{}",
                 port.state == IBV_PORT_INIT ? ": is a subnet manager running?" : "");
        const auto chosen =
            std::ranges::find(report.addresses, describe(tables.choose_gid(settings_, candidate.interface)));
        std::rotate(report.addresses.begin(), chosen, chosen + 1);
        const PartitionEntry partition = tables.choose_partition(settings_.verbs_pkey);
        if (port.lid != 0)
            report.addresses.insert(report.addresses.begin(),
                                    fmt::format("LID {} in partition {:#06x}", port.lid, partition.key));
        if (on_ethernet(port) && settings_.verbs_service_level > greatest_ethernet_priority)
            fail(TERN_ERR_SETTING, "TERN_VERBS_SERVICE_LEVEL is {}, but RoCE has only 0 to {}",
                 settings_.verbs_service_level, greatest_ethernet_priority);
        report.reason = "TERN_DEVICES names another";
    } catch (const Error& error) {
        candidate.fault = error.result();
        report.reason = error.what();
    }
}

void Choice::choose(Candidate& candidate, const char* reason) {
    if (!std::ranges::contains(rails_, &candidate)) rails_.push_back(&candidate);
    candidate.report.chosen = usable(candidate);
    if (usable(candidate)) candidate.report.reason = reason;
}

void Choice::choose_named(const std::string& name) {
    const unsigned interface =
        std::max(::if_nametoindex(name.c_str()), ::if_nametoindex(folded(name).c_str()));
    Candidate* match = nullptr;
    for (Candidate& candidate : candidates_)
        if ((answers_to(candidate, name) || carries(candidate, interface)) &&
            (match == nullptr || (!usable(*match) && usable(candidate))))
            match = &candidate;

    if (match != nullptr) {
        named_ = true;
        if (carries(*match, interface)) {
            match->interface = interface;
            judge(*match);
        }
        choose(*match, "TERN_DEVICES names it");
    } else if (interface == 0 && !is_subnet_or_address(name)) {
        std::string ports;
        for (const Candidate& candidate : candidates_) ports += " " + candidate.report.name;
        fail(TERN_ERR_SETTING,
             "TERN_DEVICES names \"{}\", which is no verbs port, interface or subnet; this host's verbs "
             "ports:{}",
             name, ports.empty() ? " none" : ports);
    }
}

// Kind and speed come before distance: ranks on different sockets must not end up on different fabrics.
void Choice::choose_best() {
    std::vector<Candidate*> ports;
    std::vector<std::string> devices;
    for (Candidate& candidate : candidates_) {
        if (!usable(candidate)) continue;
        ports.push_back(&candidate);
        devices.emplace_back(ibv_get_device_name(candidate.device));
    }
    if (ports.empty()) return;

    // A RoCE port has a link-local GID even if nobody has set it up.
    const auto unaddressed = [&](const Candidate& candidate) {
        return on_ethernet(candidate.tables->attributes) &&
               is_link_local(candidate.tables->choose_gid(settings_, 0).gid);
    };
    const std::vector<unsigned> distances = boot::device_distances(devices);
    for (std::size_t i = 0; i < ports.size(); ++i) {
        ports[i]->report.distance = distances[i];
        ports[i]->report.reason =
            unaddressed(*ports[i])
                ? "it has only a link-local GID: give its interface an IP address"
                : "another is as fast and as near, or more so; TERN_DEVICES can name several";
    }
    Candidate* best = *std::ranges::min_element(ports, {}, [&](const Candidate* candidate) {
        const ibv_port_attr& port = candidate->tables->attributes;
        return std::tuple(on_ethernet(port), unaddressed(*candidate), -static_cast<int>(speed_of(port)),
                          *candidate->report.distance);
    });
    choose(*best,
           ports.size() == 1 ? "it is the only usable port" : "it is the nearest of the fastest ports");
}

std::vector<const Candidate*> Choice::rails() const {
    for (const Candidate* rail : rails_)
        if (!usable(*rail))
            fail(TERN_ERR_SETTING, "TERN_DEVICES names {}, but {}", rail->report.name, rail->report.reason);
    if (!rails_.empty()) return rails_;

    std::string reasons;
    for (const Candidate& candidate : candidates_)
        reasons += fmt::format("; {}: {}", candidate.report.name, candidate.report.reason);
    const bool wrong_setting = std::ranges::contains(candidates_, TERN_ERR_SETTING, &Candidate::fault);
    fail(wrong_setting ? TERN_ERR_SETTING : TERN_ERR_UNREACHABLE, "this host has no {}{}",
         candidates_.empty() ? "verbs device" : "usable verbs port", reasons);
}

std::vector<DeviceReport> survey(const Settings& settings) {
    const Choice choice(settings);
    return choice.candidates() | std::views::transform(&Candidate::report) | std::ranges::to<std::vector>();
}

} // namespace tern::verbs
