// What tern-info prints.
#pragma once

#include "tools/info/job_map.hpp"
#include "tools/info/options.hpp"

#include <tern/tern.h>

namespace tern::tools::info {

constexpr const char* name_of(tern_verdict_t verdict) {
    return std::array{"ok", "warning", "error"}[verdict];
}

void print_text(const tern_survey_t& survey, Sections sections);
void print_json(const tern_survey_t& survey, Sections sections);

void print_text(const JobMap& map);
void print_json(const JobMap& map);

} // namespace tern::tools::info
