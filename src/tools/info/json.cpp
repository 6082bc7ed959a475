#include "tools/json.hpp"

#include "tools/info/report.hpp"

#include <span>

namespace tern::tools::info {
namespace {

template <typename Range, typename Describe>
Json list_of(const Range& items, Describe describe) {
    Json list = Json::array();
    for (const auto& item : items) list.push_back(describe(item));
    return list;
}

template <typename T>
Json value_if(bool known, const T& value) {
    return known ? Json(value) : Json();
}

} // namespace

void print_json(const tern_survey_t& survey, Sections sections) {
    Json document{{"version", tern_version()}, {"build", survey.build}};
    if (sections.settings)
        document["settings"] =
            list_of(std::span(survey.settings, survey.setting_count), [](const auto& setting) {
                return Json{{"name", setting.name},
                            {"value", setting.value},
                            {"default", setting.default_value},
                            {"accepts", setting.accepts},
                            {"help", setting.help},
                            {"live", setting.live != 0}};
            });
    if (sections.devices)
        document["devices"] = list_of(std::span(survey.devices, survey.device_count), [](const auto& device) {
            return Json{
                {"name", device.name},
                {"transport", device.transport},
                {"link", device.link},
                {"addresses", list_of(std::span(device.addresses, device.address_count), std::identity())},
                {"distance", value_if(device.distance >= 0, device.distance)},
                {"chosen", device.chosen != 0},
                {"reason", device.reason}};
        });
    if (sections.checks)
        document["checks"] = list_of(std::span(survey.checks, survey.check_count), [](const auto& check) {
            return Json{{"subject", check.subject},
                        {"verdict", name_of(check.verdict)},
                        {"finding", check.finding},
                        {"fix", value_if(*check.fix != '\0', check.fix)}};
        });
    print_document(document);
}

void print_json(const JobMap& map) {
    Json ranks = Json::array();
    for (int rank = 0; rank < map.size(); ++rank)
        ranks.push_back({{"rank", rank},
                         {"host", map.hosts[rank]},
                         {"error", value_if(!map.errors[rank].empty(), map.errors[rank])}});
    const Json routes = list_of(map.routes, [](const Route& route) {
        return Json{{"transport", route.transport},
                    {"same_host", route.same_host},
                    {"pairs", route.pairs},
                    {"latency_us", route.latency},
                    {"bandwidth_gb_s", route.bandwidth}};
    });
    const Json pairs = list_of(map.pairs, [](const Pair& pair) {
        const Trial& trial = pair.trial;
        return Json{{"ranks", {pair.first, pair.second}},
                    {"health", name_of(trial.health)},
                    {"transport", value_if(trial.transport[0] != '\0', trial.transport.data())},
                    {"latency_us", value_if(trial.bandwidth > 0, trial.latency)},
                    {"bandwidth_gb_s", value_if(trial.bandwidth > 0, trial.bandwidth)}};
    });
    print_document({{"version", tern_version()}, {"ranks", ranks}, {"routes", routes}, {"pairs", pairs}});
}

} // namespace tern::tools::info
