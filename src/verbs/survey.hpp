// What the verbs transport would do on this host, for tern-info.
#pragma once

#include "base/settings.hpp"
#include "base/survey.hpp"

namespace tern::verbs {

// Every port, usable or not. Throws Error if TERN_DEVICES names what does not exist.
std::vector<DeviceReport> survey(const Settings& settings);

// The least locked memory with which one rail opens.
std::size_t locked_memory_needed(const Settings& settings);

} // namespace tern::verbs
