// An endpoint's settings. settings.def declares them.
#pragma once

#include "base/address.hpp"
#include "base/clock.hpp"
#include "base/faults.hpp"
#include "base/log.hpp"

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tern {

// The types of settings, beside Duration and enumerations. setting_types.hpp reads and prints them.
using Flag = bool;
using Count = std::uint32_t;
using Size = std::size_t;
using Text = std::string;
using Names = std::vector<std::string>;
using Transports = std::vector<Transport>;
template <typename T>
using Optional = std::optional<T>;

struct Rate {
    Rate() = default;
    explicit Rate(std::uint64_t bytes) : bytes_per_second(bytes) {}
    std::uint64_t bytes_per_second = 0;
};

struct PortRange {
    std::uint16_t first;
    std::uint16_t last;
};

enum class Bulk : std::uint8_t { automatic, rc, ud_zcopy, copy };
enum class PathQuery : std::uint8_t { automatic, always, never };

struct Settings {
#define TERN_SETTING(field, type, fallback, range, when, help) type field{};
#include "base/settings.def"
#undef TERN_SETTING

    static Settings defaults();
    // The defaults, then the environment, then a null-terminated list of "NAME=value", if any.
    // Throws TERN_ERR_SETTING with the name and what it accepts.
    static Settings load(const char* const* options = nullptr);
    // The same, but a bad value leaves the default in place and adds to `refusals`.
    static Settings load(const char* const* options, std::vector<std::string>& refusals);

    // The option calls. `set` refuses a setting that is not live.
    [[nodiscard]] std::string get(std::string_view name) const;
    void set(std::string_view name, std::string_view value);

    [[nodiscard]] bool allows(Transport transport) const;
};

struct SettingDescription {
    std::string name;
    std::string fallback;
    std::string accepts;
    const char* help;
    bool live;
};

// In the order of the table.
std::vector<SettingDescription> describe_settings();

// A warning for each TERN_* variable in the environment that is no setting, with the nearest that is.
std::vector<std::string> unknown_setting_warnings();

} // namespace tern
