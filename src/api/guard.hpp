// The border between C++ and the C API: exceptions become results, and their text the thread's message.
#pragma once

#include "base/error.hpp"

namespace tern::api {

// Returns `result`.
tern_result_t report(tern_result_t result, std::string_view message) noexcept;

// In a catch block.
[[gnu::cold]] tern_result_t report_exception() noexcept;

// `action` returns a result, or nothing for TERN_OK.
template <typename Action>
inline tern_result_t guarded(Action action) noexcept {
    try {
        if constexpr (std::is_void_v<decltype(action())>) {
            action();
            return TERN_OK;
        } else {
            return action();
        }
    } catch (...) {
        return report_exception();
    }
}

// `name` is the argument's, as tern.h has it.
template <typename T>
T& required(T* pointer, const char* name) {
    if (pointer == nullptr) [[unlikely]]
        fail(TERN_ERR_ARGUMENT, "{} is NULL", name);
    return *pointer;
}

} // namespace tern::api
