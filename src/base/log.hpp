// What Tern tells the user, on standard error.
#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <string_view>

namespace tern {

enum class LogLevel : std::uint8_t { none, error, warn, info, debug };

class Log {
public:
    // `threshold` is the live setting, and outlives the log.
    explicit Log(const LogLevel& threshold) : threshold_(threshold) {}

    // From now on, lines say which rank wrote them.
    void set_rank(int rank) { rank_ = rank; }

    template <typename... Args>
    void operator()(LogLevel level, fmt::format_string<const Args&...> format, const Args&... args) const {
        if (level <= threshold_) write(level, fmt::vformat(format, fmt::make_format_args(args...)));
    }

    // Writes whole lines as they are, in one piece, so that ranks do not interleave.
    static void report(std::string_view text);

private:
    void write(LogLevel level, std::string_view message) const;

    const LogLevel& threshold_;
    int rank_ = -1;
};

} // namespace tern
