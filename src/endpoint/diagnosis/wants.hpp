// What a waiting thread still needs, and how a report says so.
#pragma once

#include "endpoint/waiter.hpp"
#include "protocol/protocol.hpp"

namespace tern::diagnosis {

struct Want {
    Pattern pattern;        // for a send, its tag and destination
    const Request* request; // null for a probe
};

// Valid until the next progress.
std::vector<Want> wants_of(const Purpose& purpose, Protocol& protocol);

// Completes "rank 3 ...", perhaps with further, indented lines. The wants that concern `culprit` come first.
std::string describe_wait(const Purpose& purpose, Protocol& protocol, PeerId culprit = any_source);

} // namespace tern::diagnosis
