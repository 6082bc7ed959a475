#include "tools/info/report.hpp"

#include <fmt/core.h>

#include <span>

namespace tern::tools::info {
namespace {

// Fills lines of 100 columns. The first begins with `label`, and the others are indented to match.
void print_paragraph(std::string label, std::string_view text) {
    constexpr std::size_t columns = 100;
    const std::size_t width = columns - std::min(label.size(), columns / 2);
    while (!text.empty()) {
        std::size_t end = text.size() <= width ? text.size() : text.rfind(' ', width);
        if (end == std::string_view::npos) end = std::min(text.find(' '), text.size());
        fmt::print("{}{}\n", label, text.substr(0, end));
        text.remove_prefix(std::min(end + 1, text.size()));
        label.assign(label.size(), ' ');
    }
}

void print_settings(std::span<const tern_setting_info_t> settings) {
    fmt::print("\nSettings\n");
    for (const auto& setting : settings) {
        const std::string_view fallback = setting.default_value;
        fmt::print("  {}={}  {}\n", setting.name, setting.value,
                   fallback == setting.value
                       ? "(the default)"
                       : fmt::format("(CHANGED from {})", fallback.empty() ? "empty" : fallback));
        print_paragraph("      ", fmt::format("{} Accepts {}.{}", setting.help, setting.accepts,
                                              setting.live != 0 ? " May change at run time." : ""));
    }
}

void print_devices(std::span<const tern_device_info_t> devices) {
    fmt::print("\nDevices\n{}", devices.empty() ? "  none\n" : "");
    for (const auto& device : devices) {
        fmt::print("{} {} ({}): {}{}\n", device.chosen != 0 ? '*' : ' ', device.name, device.transport,
                   device.link, device.distance < 0 ? "" : fmt::format(", distance {}", device.distance));
        for (const char* address : std::span(device.addresses, device.address_count))
            fmt::print("      {}\n", address);
        print_paragraph(device.chosen != 0 ? "      chosen: " : "      not chosen: ", device.reason);
    }
}

void print_checks(std::span<const tern_check_t> checks) {
    fmt::print("\nChecks\n");
    for (const auto& check : checks) {
        print_paragraph(fmt::format("  {:<8}", name_of(check.verdict)),
                        fmt::format("{}: {}", check.subject, check.finding));
        print_paragraph("          fix: ", check.fix);
    }
}

} // namespace

void print_text(const tern_survey_t& survey, Sections sections) {
    fmt::print("Tern {} ({})\n", tern_version(), survey.build);
    if (sections.settings) print_settings({survey.settings, survey.setting_count});
    if (sections.devices) print_devices({survey.devices, survey.device_count});
    if (sections.checks) print_checks({survey.checks, survey.check_count});
}

} // namespace tern::tools::info
