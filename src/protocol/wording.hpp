// How errors and reports write a tag.
#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <string>

namespace tern {

inline std::string describe_tag(std::uint64_t tag) {
    if (tag >> 32 == 0) return fmt::format("tag {}", tag);
    return fmt::format("tag {} (context {:#x})", static_cast<std::uint32_t>(tag), tag >> 32);
}

} // namespace tern
