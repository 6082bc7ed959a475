#include "udp/survey.hpp"

#include "udp/interfaces.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace tern::udp {
namespace {

std::string describe_link(const Interface& interface) {
    constexpr std::array kinds{"network", "virtual link", "bridge", "loopback"};
    std::string text = kinds[static_cast<std::size_t>(interface.reach)];
    if (interface.megabits != 0) text += fmt::format(", {} Mbit/s", interface.megabits);
    return text + fmt::format(", MTU {}", interface.mtu) + (interface.default_route ? ", default route" : "");
}

std::string_view reason_for(const Interface& interface, const Interface& best, bool chosen, bool named) {
    if (chosen && named) return "named in TERN_DEVICES";
    if (chosen)
        return interface.reach == Interface::Reach::loopback
                   ? "there is no other, so only this host is reached"
                   : "the best that is up";
    if (!interface.flaw().empty()) return interface.flaw();
    if (named) return "not named in TERN_DEVICES";
    if (interface.reach != best.reach) return "may lead no further than this host";
    return interface.megabits < best.megabits ? "slower" : "no faster and no nearer";
}

} // namespace

std::vector<DeviceReport> survey(const Settings& settings) {
    const std::vector<Interface> interfaces = list_interfaces();
    const std::vector<Choice> choices = choose_interfaces(interfaces, settings);
    std::vector<DeviceReport> reports;
    for (const Interface& interface : interfaces) {
        const auto choice = std::find_if(choices.begin(), choices.end(),
                                         [&](const Choice& each) { return each.interface == &interface; });
        const bool chosen = choice != choices.end();
        DeviceReport report{interface.name, describe_link(interface), {}, interface.distance, chosen};
        report.reason = reason_for(interface, interfaces.front(), chosen, !settings.devices.empty());
        for (const IpAddress& address : interface.addresses) {
            const bool used = chosen && address.bytes == choice->address.bytes;
            report.addresses.insert(used ? report.addresses.begin() : report.addresses.end(), address.text());
        }
        reports.push_back(std::move(report));
    }
    return reports;
}

} // namespace tern::udp
