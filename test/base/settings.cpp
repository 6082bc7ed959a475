#include "base/settings.hpp"

#include "base/bytes.hpp"
#include "base/error.hpp"
#include "base/setting_types.hpp"
#include "unit.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>

using namespace tern;

namespace {

class Variable {
public:
    Variable(const char* name, const char* value) : name_(name) { setenv(name, value, 1); }
    Variable(const Variable&) = delete;
    ~Variable() { unsetenv(name_); }

private:
    const char* name_;
};

Settings with(const std::string& option) {
    return Settings::load(std::array<const char*, 2>{option.c_str()}.data());
}

template <typename T>
std::string reprinted(std::string_view text, std::string_view range) {
    const auto value = Syntax<T>::parse(text, range);
    return value ? Syntax<T>::print(*value, range) : "(refused)";
}

// Both ends of a row's range must be readable, in order, and within what its type holds.
template <typename T>
void check_bounds(std::string_view field, std::string_view range) {
    if constexpr (std::is_same_v<T, Text>) return;
    const std::string_view last = range.substr(range.rfind('|') + 1);
    if (last.find("..") == std::string_view::npos || last.find(' ') != std::string_view::npos) return;
    const Bounds bounds(last);
    for (const auto end : {bounds.low, bounds.high}) {
        const std::string printed = reprinted<T>(end, range);
        const auto count = parse_count(end);
        if (printed == "(refused)" || (count && parse_count(printed).value_or(*count) != count))
            unit::fail(fmt::format("{} cannot take {}, the end of its range", field, end));
    }
}

} // namespace

TEST(every_row_of_the_table_is_sound) {
#define TERN_SETTING(field, type, fallback, range, when, help) check_bounds<type>(#field, range);
#include "base/settings.def"
#undef TERN_SETTING

    for (const auto& setting : describe_settings()) {
        CHECK_EQ(with(setting.name + "=" + setting.fallback).get(setting.name), setting.fallback);
        CHECK(!setting.accepts.empty());
        if (!std::string_view(setting.help).ends_with('.'))
            unit::fail(setting.name + "'s help is no sentence");
    }
}

TEST(options_override_the_environment_which_overrides_the_defaults) {
    CHECK_EQ(Settings::defaults().unexpected_max, 64 * MiB);
    const Variable variable("TERN_UNEXPECTED_MAX", " '2 mb' ");
    CHECK_EQ(Settings::load().unexpected_max, 2 * MiB);
    CHECK_EQ(with("TERN_UNEXPECTED_MAX=3M").unexpected_max, 3 * MiB);
    CHECK_EQ(with("TERN_UNEXPECTED_MAX=").unexpected_max, 64 * MiB);
    CHECK_EQ(Settings::defaults().unexpected_max, 64 * MiB);
}

TEST(an_option_overrides_a_bad_variable) {
    const Variable variable("TERN_LOG", "loud");
    CHECK_EQ(with("log=info").log, LogLevel::info);
}

TEST(names_take_any_case_with_or_without_the_prefix) {
    for (const char* option : {"TERN_RNDV_SHM=1K", "tern_rndv_shm=1K", "Rndv_Shm=1K", " rndv-shm = 1K "})
        CHECK_EQ(with(option).rndv_shm.value_or(0), KiB);

    const Variable lower("tern_rndv_shm", "2K");
    CHECK_EQ(Settings::load().rndv_shm.value_or(0), 2 * KiB);
    const Variable upper("TERN_RNDV_SHM", "3K");
    CHECK_EQ(Settings::load().rndv_shm.value_or(0), 3 * KiB);
}

TEST(a_bad_value_is_refused_with_the_name_and_what_it_accepts) {
    for (const std::string value : {"-1", "64Q", "99999999999999999999", "1024T"})
        CHECK_THROWS(with("unexpected_max=" + value),
                     "TERN_UNEXPECTED_MAX cannot be \"" + value + "\": it accepts a size from ");
    CHECK_THROWS(with("log=loud"), "it accepts none, error, warn, info or debug");
    CHECK_THROWS(with("peer_timeout=1ns"), "it accepts a time from ");
    CHECK_THROWS(with("TERN_LOG"), "not of the form TERN_NAME=value");
    CHECK_THROWS(with("TERN_LGO=info"), "TERN_LGO is not a setting; the nearest is TERN_LOG");
}

TEST(all_bad_values_are_reported_together) {
    const Variable log("TERN_LOG", "loud");
    const Variable transports("TERN_TRANSPORTS", "tcp");
    const Variable good("TERN_RNDV_SHM", "1K");
    CHECK_THROWS(Settings::load(), "TERN_LOG cannot");
    CHECK_THROWS(Settings::load(), "TERN_TRANSPORTS cannot");

    std::vector<std::string> refusals;
    const Settings settings = Settings::load(nullptr, refusals);
    CHECK_EQ(refusals.size(), 2);
    CHECK_EQ(settings.log, LogLevel::warn);
    CHECK_EQ(settings.rndv_shm.value_or(0), KiB);
}

TEST(only_a_live_setting_changes_and_only_to_a_good_value) {
    Settings settings = Settings::defaults();
    settings.set("log", "DEBUG");
    CHECK_THROWS(settings.set("log", "loud"), "TERN_LOG cannot");
    CHECK_EQ(settings.get("TERN_LOG"), "debug");
    CHECK_THROWS(settings.set("transports", "udp"), "TERN_TRANSPORTS is fixed once the endpoint is open");
    CHECK(settings.allows(Transport::shm));
    CHECK_THROWS(settings.get("transport"), "the nearest is TERN_TRANSPORTS");
}

TEST(a_misspelt_variable_gets_one_warning_with_the_nearest_name) {
    for (const auto& [typed, meant] : {std::pair{"TERN_TRANSPORT", "TERN_TRANSPORTS"},
                                       {"TERN_RNDV_SMH", "TERN_RNDV_SHM"},
                                       {"TERN_LOG_LEVEL", "TERN_LOG"},
                                       {"TERN_NET_DEVICES", "TERN_DEVICES"},
                                       {"TERN_TIMEOUT", "TERN_PEER_TIMEOUT"}}) {
        const Variable variable(typed, "1");
        const auto warnings = unknown_setting_warnings();
        CHECK_EQ(warnings.size(), 1);
        CHECK_EQ(warnings[0], fmt::format("{} is not a setting; the nearest is {}", typed, meant));
    }
}

TEST(a_setting_for_an_idle_transport_or_a_foreign_variable_gets_no_warning) {
    const Variable transports("TERN_TRANSPORTS", "shm");
    const Variable idle("TERN_RNDV_NET", "1K");
    const Variable foreign("TERNARY", "1");
    const Variable shell("tern_prefix", "/opt");
    CHECK(unknown_setting_warnings().empty());
}

TEST(transports_are_a_set) {
    CHECK_EQ(reprinted<Transports>("UDP, shm;udp", ""), "shm,udp");
    CHECK_EQ(reprinted<Transports>("self,sm", ""), "shm");
    CHECK_EQ(reprinted<Transports>("^verbs", ""), "shm,udp");
    CHECK_EQ(reprinted<Transports>("All", ""), "shm,verbs,udp");
    CHECK_EQ(reprinted<Transports>("self", ""), "self");
    for (const char* text : {"tcp", "shm,tcp", ",", "^", "shm,^udp"})
        CHECK_EQ(reprinted<Transports>(text, ""), "(refused)");

    const Settings settings = with("transports=udp");
    CHECK(settings.allows(Transport::udp) && settings.allows(Transport::self));
    CHECK(!settings.allows(Transport::shm) && !settings.allows(Transport::verbs));
}

TEST(names_keep_their_order_and_case) {
    CHECK(with("devices=\"mlx5_1:1, enP1s0 10.0.0.0/8,mlx5_1:1\"").devices ==
          Names{"mlx5_1:1", "enP1s0", "10.0.0.0/8"});
}

TEST(a_choice_takes_its_words_and_their_synonyms) {
    enum class Choice { first, second };
    CHECK_EQ(reprinted<Choice>("UD_Zcopy", "auto|ud-zcopy/zcopy"), "ud-zcopy");
    CHECK_EQ(reprinted<Choice>("zcopy", "auto|ud-zcopy/zcopy"), "ud-zcopy");
    CHECK_EQ(reprinted<Choice>("ud", "auto|ud-zcopy/zcopy"), "(refused)");
    CHECK_EQ(with("log=Warning").log, LogLevel::warn);
    CHECK_EQ(with("log=off").log, LogLevel::none);
}

TEST(an_optional_value_has_a_word_for_none) {
    constexpr const char* key = "auto|0x1..0xffff";
    CHECK_EQ(reprinted<Optional<Count>>("AUTO", key), "auto");
    CHECK_EQ(reprinted<Optional<Count>>("32769", key), "0x8001");
    CHECK_EQ(reprinted<Optional<Count>>("0", key), "(refused)");
    CHECK_EQ(reprinted<Optional<Count>>("0x100000001", key), "(refused)");
    CHECK_EQ(Syntax<Optional<Count>>::accepts(key), "auto, or a whole number from 0x1 to 0xffff");
}

TEST(a_port_range_takes_the_usual_separators) {
    for (const char* text : {"5000-5100", "5000..5100", "5000:5100", "5000 - 5100"})
        CHECK_EQ(reprinted<PortRange>(text, "1..65535"), "5000-5100");
    CHECK_EQ(reprinted<PortRange>("5000", "1..65535"), "5000");
    for (const char* text : {"5100-5000", "5000-", "-5000", "5000.5100", "5000-65536", "0-10", "1-2-3"})
        CHECK_EQ(reprinted<PortRange>(text, "1..65535"), "(refused)");
}
