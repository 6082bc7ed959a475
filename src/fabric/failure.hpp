// Failures inside the provider. They are thrown where the cause is known, and caught at libfabric's tables.
#pragma once

#include <fmt/core.h>
#include <rdma/fabric.h>
#include <rdma/providers/fi_prov.h>
#include <tern/tern.h>

#include <string>

namespace tern::fabric {

extern fi_provider provider;

struct Failure {
    int code; // positive, such as FI_EINVAL
};

// Throws. Programs find out what a provider can do by trying, so the cause goes only to libfabric's log.
[[noreturn, gnu::cold]] void refuse_because(int code, const std::string& cause);

template <typename... Args>
[[noreturn, gnu::cold, gnu::noinline]] void refuse(int code, fmt::format_string<Args...> format,
                                                   Args... args) {
    refuse_because(code, fmt::vformat(format, fmt::make_format_args(args...)));
}

int error_code(tern_result_t result);

// On standard error, since an MPI shows only the code.
[[gnu::cold]] void print(const char* severity, const char* cause);

[[noreturn, gnu::cold]] void fail(tern_result_t result);

// Passes on the result of a call to Tern, unless it is an error.
inline tern_result_t check(tern_result_t result) {
    if (result < 0) [[unlikely]]
        fail(result);
    return result;
}

// Passes on the result of a system call, unless it is negative. `purpose` completes "cannot ...".
int check_system(int result, const char* purpose);

// For a catch-all handler: the negative code that stands for the exception.
[[gnu::cold]] int code_of_exception() noexcept;

} // namespace tern::fabric
