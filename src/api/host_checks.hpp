// What about this host or environment would stop a job or slow it down, and the fix.
#pragma once

#include "base/settings.hpp"

namespace tern::api {

struct Check {
    const char* subject;
    tern_verdict_t verdict;
    std::string finding;
    std::string fix;
};

// What the kernel allows this process.
struct HostLimits {
    static HostLimits read();

    std::optional<std::size_t> locked_memory; // nothing if unlimited
    int cross_memory_error = 0;               // the errno of reading this process's own memory that way
    unsigned ptrace_scope = 0;                // Yama's
    std::size_t socket_buffer = 0;            // the most that a socket gets of either kind
};

// `needed` is what the chosen verbs ports take at the least, or 0 if there are none.
Check check_locked_memory(const HostLimits& limits, std::size_t needed);
Check check_cross_memory(const HostLimits& limits, const Settings& settings);
Check check_socket_buffers(const HostLimits& limits, const Settings& settings);
Check check_launcher();
Check check_opening(Settings settings);

} // namespace tern::api
