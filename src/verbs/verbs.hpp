// The verbs transport, as the rest of the library sees it.
#pragma once

#include "base/context.hpp"
#include "base/link.hpp"
#include "base/transport.hpp"

#include <memory>

namespace tern::verbs {

struct Adapters {
    std::vector<std::unique_ptr<Link>> links;
    std::unique_ptr<BulkMover> mover; // may be null; it must be destroyed before the links
    bool named = false;               // whether TERN_DEVICES chose them
    Time (*clock)() = &Clock::now;
};

// One link for each port that TERN_DEVICES names, or for the best one. Fills in `own.verbs` and offers the
// transport. With no usable port it logs why and gives no links, unless verbs is the only network transport
// allowed or the port was named: then it throws Error, as it does for a wrong setting.
Adapters open(Context& context, Address& own, BulkClient& client);

// Why no packet could ever pass between the two, or empty. Both ends come to the same verdict.
std::string mismatch(const VerbsContact& own, const VerbsContact& peer);

} // namespace tern::verbs
