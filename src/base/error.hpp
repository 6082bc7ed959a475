// Failures inside the library. They are thrown where the cause is known, and caught at the C API.
#pragma once

#include <fmt/core.h>
#include <tern/tern.h>

#include <cerrno>
#include <stdexcept>
#include <string>
#include <system_error>

namespace tern {

class Error : public std::runtime_error {
public:
    Error(tern_result_t result, const std::string& message) : runtime_error(message), result_(result) {}
    [[nodiscard]] tern_result_t result() const { return result_; }

private:
    tern_result_t result_;
};

template <typename... Args>
[[noreturn, gnu::cold, gnu::noinline]] void fail(tern_result_t result, fmt::format_string<Args...> format,
                                                 Args... args) {
    throw Error(result, fmt::vformat(format, fmt::make_format_args(args...)));
}

// Passes on the result of a system call, unless it is negative. `purpose` completes "cannot ...".
template <typename T>
T checked(T result, const char* purpose) {
    if (result < 0) fail(TERN_ERR_SYSTEM, "cannot {}: {}", purpose, std::generic_category().message(errno));
    return result;
}

} // namespace tern
