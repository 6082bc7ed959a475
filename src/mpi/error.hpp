// Failures. They are thrown where the cause is known, and reach an error handler at the entry point.
#pragma once

#include <fmt/core.h>
#include <tern/mpi.h>
#include <tern/tern.h>

#include <atomic>
#include <cstddef>
#include <limits>
#include <span>
#include <string>
#include <string_view>
#include <utility>

namespace tern::mpi {

struct Failure {
    int code;
    std::string message;
    MPI_Comm comm = nullptr;          // whose handler applies, if the call's arguments do not tell
    MPI_Errhandler handler = nullptr; // the one that it had, if that communicator has been freed
};

[[noreturn, gnu::cold]] void throw_failure(int code, fmt::string_view format, fmt::format_args arguments);

template <typename... Args>
[[noreturn, gnu::cold, gnu::noinline]] void fail(int code, fmt::format_string<Args...> format, Args... args) {
    throw_failure(code, format, fmt::make_format_args(args...));
}

// Ends the message for anything that Tern's MPI does not do.
inline constexpr const char* way_out = "for the rest of MPI, build with Open MPI or MPICH and run over "
                                       "Tern's libfabric provider (FI_PROVIDER=tern)";

int error_class(tern_result_t result);
[[noreturn, gnu::cold]] void fail(tern_result_t result);

// Throws if a native call failed.
inline tern_result_t check(tern_result_t result) {
    if (result < 0) fail(result);
    return result;
}

// Passes the exception that is being handled to the error handler of `comm`, and returns its code.
[[gnu::cold]] int report_exception(const char* call, MPI_Comm comm);

// True until the program sets a handler that can return; until then it does not matter whose handler applies.
[[gnu::visibility("hidden")]] extern std::atomic<bool> every_error_is_fatal;

int last_used_error_code();

// ---- Checks of arguments ----

template <typename T>
T& required(T* pointer, const char* name) {
    if (!pointer) fail(MPI_ERR_ARG, "{} is a null pointer", name);
    return *pointer;
}

template <typename T>
T not_negative(T value, const char* name, int code = MPI_ERR_COUNT) {
    if (value < 0) fail(code, "{} is negative ({})", name, value);
    return value;
}

template <typename T>
std::span<T> array(T* first, MPI_Count count, const char* name) {
    if (count < 0) fail(MPI_ERR_COUNT, "the length of {} is negative ({})", name, count);
    if (count > 0) required(first, name);
    return {first, static_cast<std::size_t>(count)};
}

inline MPI_Count product(MPI_Count left, MPI_Count right) {
    MPI_Count result = 0;
    if (__builtin_mul_overflow(left, right, &result)) fail(MPI_ERR_COUNT, "the size does not fit in 63 bits");
    return result;
}

inline MPI_Count sum(MPI_Count left, MPI_Count right) {
    MPI_Count result = 0;
    if (__builtin_add_overflow(left, right, &result)) fail(MPI_ERR_COUNT, "the size does not fit in 63 bits");
    return result;
}

// ---- Results ----

template <typename T>
void store_or_undefined(T& result, MPI_Count value) {
    result = value > std::numeric_limits<T>::max() ? T{MPI_UNDEFINED} : static_cast<T>(value);
}

// Copies as much as fits before a terminating null, and returns how much that was.
int store_text(char* result, std::size_t capacity, std::string_view text);

} // namespace tern::mpi
