// Stands for the whole transport in a build without verbs.
#include "base/error.hpp"
#include "verbs/survey.hpp"
#include "verbs/verbs.hpp"

namespace tern::verbs {

Adapters open(Context& context, Address& /*own*/, BulkClient& /*client*/) {
    if (!context.settings.allows(Transport::udp))
        fail(TERN_ERR_SETTING, "TERN_TRANSPORTS asks for verbs, but Tern was configured --without-verbs");
    return {};
}

std::string mismatch(const VerbsContact& /*own*/, const VerbsContact& /*peer*/) { return {}; }

std::vector<DeviceReport> survey(const Settings& /*settings*/) { return {}; }

std::size_t locked_memory_needed(const Settings& /*settings*/) { return 0; }

} // namespace tern::verbs
