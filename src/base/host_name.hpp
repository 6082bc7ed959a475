// This host's name.
#pragma once

#include <unistd.h>

#include <array>
#include <climits>
#include <string>

namespace tern {

inline std::string host_name() {
    std::array<char, HOST_NAME_MAX + 1> name{};
    gethostname(name.data(), name.size() - 1);
    return name.data();
}

} // namespace tern
