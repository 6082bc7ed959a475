// Zero-copy rendezvous over verbs.
#pragma once

#include "base/transport.hpp"
#include "verbs/rail.hpp"

namespace tern::verbs {

// Sets what the rails offer to peers. Null if they offer nothing. The rails outlive it.
std::unique_ptr<BulkMover> make_mover(std::vector<Rail*> rails, BulkClient& client);

} // namespace tern::verbs
