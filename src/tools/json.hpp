// JSON output. The library is slow to compile: include this in one file of a command.
#pragma once

#include <fmt/core.h>
#include <nlohmann/json.hpp>

namespace tern::tools {

using Json = nlohmann::ordered_json;

// Host names and settings need not be valid UTF-8.
inline void print_document(const Json& document) {
    fmt::print("{}\n", document.dump(2, ' ', false, Json::error_handler_t::replace));
}

} // namespace tern::tools
