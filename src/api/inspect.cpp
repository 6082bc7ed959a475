// The inspection calls.
#include "api/guard.hpp"
#include "api/host_checks.hpp"
#include "base/error.hpp"
#include "udp/survey.hpp"
#include "verbs/survey.hpp"

#include <hwloc.h>
#include <pmix.h>

#include <algorithm>
#include <deque>

namespace tern::api {
namespace {

std::string describe_build() {
#ifdef __clang__
    const std::string compiler = fmt::format("Clang {}.{}", __clang_major__, __clang_minor__);
#else
    const std::string compiler = fmt::format("GCC {}.{}", __GNUC__, __GNUC_MINOR__);
#endif
#ifdef TERN_HAVE_VERBS
    const char* verbs = "with verbs";
#else
    const char* verbs = "without verbs";
#endif
    const std::string_view pmix = PMIx_Get_version();
    return fmt::format("{}, {}, {}, hwloc {}", compiler, verbs, pmix.substr(0, pmix.find(" (")),
                       HWLOC_VERSION);
}

// Owns all that its base points to.
class Survey : public tern_survey_t {
public:
    explicit Survey(const char* const* options) : tern_survey_t{} {
        const Settings chosen = survey_settings(options);
        const bool has_verbs = survey_devices(chosen, Transport::verbs, verbs::survey);
        const bool has_udp = survey_devices(chosen, Transport::udp, udp::survey);
        if (!has_verbs && !has_udp)
            add({"network", TERN_VERDICT_WARNING, "no device is chosen, so a job cannot span hosts",
                 "see why each device is not chosen, and set TERN_TRANSPORTS or TERN_DEVICES"});

        if (!std::ranges::contains(checks_, TERN_VERDICT_ERROR, &tern_check_t::verdict))
            add(check_opening(chosen));

        const HostLimits limits = HostLimits::read();
        add(check_locked_memory(limits, has_verbs ? verbs::locked_memory_needed(chosen) : 0));
        add(check_cross_memory(limits, chosen));
        add(check_socket_buffers(limits, chosen));
        add(check_launcher());

        static_cast<tern_survey_t&>(*this) = {keep(describe_build()), settings_.data(), settings_.size(),
                                              devices_.data(),        devices_.size(),  checks_.data(),
                                              checks_.size()};
    }
    Survey(const Survey&) = delete;

private:
    Settings survey_settings(const char* const* options) {
        std::vector<std::string> refusals;
        Settings chosen = Settings::load(options, refusals);
        for (const auto& [name, fallback, accepts, help, live] : describe_settings())
            settings_.push_back(
                {keep(name), keep(chosen.get(name)), keep(fallback), keep(accepts), help, live ? 1 : 0});

        for (const auto& refusal : refusals)
            add({"settings", TERN_VERDICT_ERROR, refusal, "correct it, or unset it"});
        for (const auto& warning : unknown_setting_warnings())
            add({"settings", TERN_VERDICT_WARNING, warning, "rename it, or unset it"});
        if (checks_.empty()) add({"settings", TERN_VERDICT_OK, "every TERN_ variable is a valid setting"});
        return chosen;
    }

    // Says whether any is chosen.
    bool survey_devices(const Settings& chosen, Transport transport,
                        std::vector<DeviceReport> (*survey)(const Settings&)) {
        std::vector<DeviceReport> reports;
        try {
            reports = survey(chosen);
        } catch (const Error& error) {
            if (chosen.allows(transport)) add({name_of(transport), TERN_VERDICT_ERROR, error.what()});
        }
        for (DeviceReport& report : reports) {
            if (report.chosen && !chosen.allows(transport)) {
                report.chosen = false;
                report.reason = fmt::format("TERN_TRANSPORTS leaves out {}", name_of(transport));
            }
            auto& addresses = address_lists_.emplace_back();
            for (const auto& address : report.addresses) addresses.push_back(keep(address));
            devices_.push_back({keep(report.name), name_of(transport), keep(report.link), addresses.data(),
                                addresses.size(), report.distance ? static_cast<int>(*report.distance) : -1,
                                report.chosen ? 1 : 0, keep(report.reason)});
        }
        return std::ranges::any_of(reports, &DeviceReport::chosen);
    }

    void add(const Check& check) {
        checks_.push_back({check.subject, check.verdict, keep(check.finding), keep(check.fix)});
    }
    const char* keep(std::string text) { return texts_.emplace_back(std::move(text)).c_str(); }

    std::deque<std::string> texts_;
    std::deque<std::vector<const char*>> address_lists_;
    std::vector<tern_setting_info_t> settings_;
    std::vector<tern_device_info_t> devices_;
    std::vector<tern_check_t> checks_;
};

} // namespace
} // namespace tern::api

tern_result_t tern_inspect(const char* const* options, tern_survey_t** survey) {
    return tern::api::guarded([&] {
        tern::api::required(survey, "survey") = nullptr;
        *survey = new tern::api::Survey(options);
    });
}

void tern_free_survey(tern_survey_t* survey) { delete static_cast<tern::api::Survey*>(survey); }
