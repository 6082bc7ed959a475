#include "verbs/verbs.hpp"

#include "verbs/mover.hpp"
#include "verbs/quick_clock.hpp"

namespace tern::verbs {
namespace {

std::vector<std::unique_ptr<Rail>> open_rails(Context& context, const Choice& choice) {
    const std::vector<const Candidate*> chosen = choice.rails();
    // Older kernels let a fork take registered pages away from the parent, unless libibverbs marks them.
    if (ibv_is_fork_initialized() == IBV_FORK_DISABLED) ibv_fork_init();

    // Half of a generous limit is left for users' buffers. A tight one is no use to them anyway.
    const std::size_t limit = locked_memory_limit();
    const std::size_t budget = (limit < MiB ? limit : limit / 2) / chosen.size();
    std::vector<std::unique_ptr<Rail>> rails;
    for (const Candidate* candidate : chosen) {
        try {
            rails.push_back(std::make_unique<Rail>(context, *candidate, budget));
        } catch (const Error& error) {
            fail(error.result(), "{} cannot be used: {}", candidate->report.name, error.what());
        }
    }
    return rails;
}

} // namespace

Adapters open(Context& context, Address& own, BulkClient& client) {
    const Choice choice(context.settings);
    std::vector<std::unique_ptr<Rail>> rails;
    try {
        rails = open_rails(context, choice);
    } catch (const Error& error) {
        if (error.result() == TERN_ERR_SETTING || choice.named() || !context.settings.allows(Transport::udp))
            throw;
        // To have an adapter and not to use it is worth a warning.
        context.log(error.result() == TERN_ERR_UNREACHABLE ? LogLevel::info : LogLevel::warn,
                    "verbs is not used: {}", error.what());
        return {};
    }

    Adapters adapters{.named = choice.named(), .clock = &quick_now};
    std::vector<Rail*> lent;
    for (auto& rail : rails) {
        lent.push_back(rail.get());
        adapters.links.push_back(std::move(rail));
    }
    adapters.mover = make_mover(std::move(lent), client);
    own.verbs = std::bit_cast<VerbsContact>(adapters.links.front()->contact());
    own.offer(Transport::verbs);
    return adapters;
}

} // namespace tern::verbs
