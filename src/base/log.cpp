#include "base/log.hpp"

#include <array>
#include <cerrno>
#include <cstdio>
#include <utility>

namespace tern {

void Log::report(std::string_view text) {
    const int cause = errno; // the caller may have yet to read it
    // There is nowhere to report a failure to report.
    static_cast<void>(std::fwrite(text.data(), 1, text.size(), stderr));
    static_cast<void>(std::fflush(stderr));
    errno = cause;
}

void Log::write(LogLevel level, std::string_view message) const {
    const char* kind = std::array{"", "error: ", "warning: ", "", "debug: "}[std::to_underlying(level)];
    report(rank_ < 0 ? fmt::format("tern: {}{}\n", kind, message)
                     : fmt::format("tern: rank {}: {}{}\n", rank_, kind, message));
}

} // namespace tern
