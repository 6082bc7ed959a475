#include "api/host_checks.hpp"
#include "base/bytes.hpp"
#include "unit.hpp"

#include <algorithm>
#include <memory>
#include <span>

using namespace tern;

namespace {

auto survey_with(std::vector<const char*> options) {
    options.push_back(nullptr);
    tern_survey_t* survey = nullptr;
    CHECK_EQ(tern_inspect(options.data(), &survey), TERN_OK);
    return std::unique_ptr<tern_survey_t, decltype(&tern_free_survey)>(survey, tern_free_survey);
}

template <typename Item>
const Item& find(const Item* items, std::size_t count, const char* Item::* key, std::string_view wanted) {
    const Item* item =
        std::find_if(items, items + count, [&](const Item& each) { return each.*key == wanted; });
    CHECK(item != items + count);
    return *item;
}

} // namespace

TEST(a_survey_gives_each_setting_and_outlives_a_bad_one) {
    const auto survey = survey_with({"TERN_UNEXPECTED_MAX=2048k", "TERN_LOG=loud"});
    CHECK_EQ(survey->setting_count, describe_settings().size());
    const auto& setting =
        find(survey->settings, survey->setting_count, &tern_setting_info_t::name, "TERN_UNEXPECTED_MAX");
    CHECK_EQ(std::string_view(setting.value), "2MiB");
    CHECK_EQ(std::string_view(setting.default_value), "64MiB");

    const auto& check = find(survey->checks, survey->check_count, &tern_check_t::subject, "settings");
    CHECK_EQ(check.verdict, TERN_VERDICT_ERROR);
    CHECK_CONTAINS(check.finding, "TERN_LOG cannot be \"loud\"");
}

TEST(a_survey_chooses_devices_as_the_settings_say) {
    const auto named = survey_with({"TERN_DEVICES=lo", "TERN_TRANSPORTS=udp"});
    for (const auto& device : std::span(named->devices, named->device_count)) {
        CHECK_EQ(device.chosen != 0, std::string_view(device.name) == "lo");
        CHECK(*device.reason != '\0');
    }
    CHECK_CONTAINS(find(named->devices, named->device_count, &tern_device_info_t::name, "lo").addresses[0],
                   "127.0.0.1");

    const auto local = survey_with({"TERN_DEVICES=lo", "TERN_TRANSPORTS=shm"});
    CHECK_EQ(find(local->devices, local->device_count, &tern_device_info_t::name, "lo").chosen, 0);
    CHECK_EQ(find(local->checks, local->check_count, &tern_check_t::subject, "network").verdict,
             TERN_VERDICT_WARNING);
}

TEST(a_survey_finds_what_only_opening_an_endpoint_shows) {
    tern_endpoint_t* occupant = nullptr;
    CHECK_EQ(
        tern_open(std::array<const char*, 3>{"TERN_DEVICES=lo", "TERN_TRANSPORTS=udp"}.data(), &occupant),
        TERN_OK);
    tern_address_t address{};
    CHECK_EQ(tern_get_address(occupant, &address), TERN_OK);
    const std::string taken = fmt::format("TERN_UDP_PORTS={}", std::bit_cast<Address>(address).udp.port);
    const auto start_up = [](const char* ports) {
        const auto survey = survey_with({"TERN_DEVICES=lo", "TERN_TRANSPORTS=udp", ports});
        return std::string(
            find(survey->checks, survey->check_count, &tern_check_t::subject, "start-up").finding);
    };
    CHECK_CONTAINS(start_up(taken.c_str()), "TERN_UDP_PORTS");
    CHECK_EQ(tern_close(occupant), TERN_OK);
    CHECK_EQ(start_up("TERN_UDP_PORTS="), "an endpoint opens, and offers udp");
}

TEST(a_survey_refuses_bad_arguments) {
    CHECK_EQ(tern_inspect(nullptr, nullptr), TERN_ERR_ARGUMENT);
    tern_survey_t* survey = nullptr;
    CHECK_EQ(tern_inspect(std::array<const char*, 2>{"TERN_LGO=1"}.data(), &survey), TERN_ERR_SETTING);
    CHECK_CONTAINS(tern_error_message(), "the nearest is TERN_LOG");
    CHECK(survey == nullptr);
    tern_free_survey(survey);
}

TEST(locked_memory_matters_only_to_verbs) {
    CHECK_EQ(api::check_locked_memory({}, MiB).verdict, TERN_VERDICT_OK);
    CHECK_EQ(api::check_locked_memory({.locked_memory = 64 * KiB}, 0).verdict, TERN_VERDICT_OK);
    CHECK_EQ(api::check_locked_memory({.locked_memory = 8 * MiB}, MiB).verdict, TERN_VERDICT_WARNING);
    const api::Check check = api::check_locked_memory({.locked_memory = 64 * KiB}, MiB);
    CHECK_CONTAINS(check.finding, "the limit is 64KiB, and verbs cannot be used with less than 1MiB");
    CHECK_CONTAINS(check.fix, "ulimit -l");
}

TEST(each_way_of_denying_cross_memory_attach_has_its_own_fix) {
    Settings settings = Settings::defaults();
    CHECK_EQ(api::check_cross_memory({}, settings).verdict, TERN_VERDICT_OK);
    CHECK_CONTAINS(api::check_cross_memory({.cross_memory_error = EPERM}, settings).fix, "seccomp");
    CHECK_CONTAINS(api::check_cross_memory({.ptrace_scope = 2}, settings).fix, "ptrace_scope=0");
    settings.shm_cross_memory = false;
    CHECK_EQ(api::check_cross_memory({.ptrace_scope = 2}, settings).verdict, TERN_VERDICT_OK);
}

TEST(small_socket_buffers_come_with_the_command_that_raises_them) {
    Settings settings = Settings::defaults();
    settings.udp_buffer = MiB;
    CHECK_EQ(api::check_socket_buffers({.socket_buffer = MiB}, settings).verdict, TERN_VERDICT_OK);
    CHECK_EQ(api::check_socket_buffers({.socket_buffer = 208 * KiB}, settings).fix,
             "sysctl -w net.core.rmem_max=1048576 net.core.wmem_max=1048576");
}
