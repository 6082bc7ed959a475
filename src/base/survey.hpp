// What a transport finds on this host, for tern_inspect. Its own choosing code fills this in.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace tern {

// A verbs port or a network interface, usable or not.
struct DeviceReport {
    std::string name;                   // as TERN_DEVICES spells it
    std::string link;                   // such as "RoCE, active, MTU 1024"
    std::vector<std::string> addresses; // its LID and GIDs, or its IP addresses; the one to be used first
    std::optional<unsigned> distance;   // from boot::device_distances
    bool chosen = false;
    std::string reason; // why it is chosen, or why not
};

} // namespace tern
