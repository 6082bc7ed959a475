// Turns an ordinary function, which throws when it fails, into the entry points of an MPI call:
//
//     MPI_FUNCTION(Comm_size, MPI_Comm comm, int* size) { required(size, "size") = communicator(comm).size; }
//
// defines PMPI_Comm_size, with the parameters that mpi.h gives it, and its weak alias MPI_Comm_size.
// MPI_SIZED_FUNCTION also defines the large-count form from the same body, which takes counts as
// MPI_Count and arrays of them as `const auto*`. The body is the function `do_Comm_size`.
#pragma once

#include "mpi/error.hpp"

#include <boost/preprocessor/repetition/enum.hpp>
#include <boost/preprocessor/repetition/enum_trailing_params.hpp>
#include <boost/preprocessor/variadic/size.hpp>

#include <tuple>
#include <type_traits>

namespace tern::mpi {

// Errors go to the handler of a call's first communicator, or else to that of MPI_COMM_SELF.
inline MPI_Comm first_communicator() { return MPI_COMM_SELF; }

template <typename First, typename... Rest>
MPI_Comm first_communicator([[maybe_unused]] First first, [[maybe_unused]] Rest... rest) {
    if constexpr (std::is_same_v<First, MPI_Comm>)
        return first;
    else
        return first_communicator(rest...);
}

template <typename Body, typename... Args>
[[gnu::always_inline]] inline int enter(const char* call, Body body, Args... args) {
    try {
        body(args...);
        return MPI_SUCCESS;
    } catch (...) {
        return report_exception(call, first_communicator(args...));
    }
}

template <std::size_t index, typename... Args>
std::tuple_element_t<index, std::tuple<Args...>> parameter(int (*)(Args...));

} // namespace tern::mpi

// GCC works out that some calls cannot throw, and then warns that their aliases do not say so.
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wmissing-attributes"
#endif

// clang-format off
#define MPI_EXPORT extern "C" __attribute__((visibility("default")))

#define MPI_ALIAS(name) MPI_EXPORT decltype(::PMPI_##name) MPI_##name __attribute__((weak, alias("PMPI_" #name)));

#define MPI_PARAMETER(z, index, function) decltype(parameter<index>(function)) a##index

#define MPI_ENTRY(name, body, arity)                                                                         \
    MPI_EXPORT int PMPI_##name(BOOST_PP_ENUM(arity, MPI_PARAMETER, ::PMPI_##name)) {                         \
        const auto call = [](auto... args) __attribute__((always_inline)) { body(args...); };                \
        return enter("MPI_" #name, call BOOST_PP_ENUM_TRAILING_PARAMS(arity, a));                            \
    }                                                                                                        \
    MPI_ALIAS(name)

#define MPI_FUNCTION(name, ...)                                                                              \
    [[gnu::always_inline]] inline void do_##name(__VA_ARGS__);                                               \
    MPI_ENTRY(name, do_##name, BOOST_PP_VARIADIC_SIZE(__VA_ARGS__))                                          \
    inline void do_##name(__VA_ARGS__)

#define MPI_SIZED_FUNCTION(name, ...)                                                                        \
    [[gnu::always_inline]] inline void do_##name(__VA_ARGS__);                                               \
    MPI_ENTRY(name, do_##name, BOOST_PP_VARIADIC_SIZE(__VA_ARGS__))                                          \
    MPI_ENTRY(name##_c, do_##name, BOOST_PP_VARIADIC_SIZE(__VA_ARGS__))                                      \
    inline void do_##name(__VA_ARGS__)

// For calls that cannot fail. The body gives the result.
#define MPI_PLAIN_FUNCTION(Result, name, ...)                                                                \
    MPI_EXPORT Result MPI_##name(__VA_ARGS__) __attribute__((weak, alias("PMPI_" #name)));                   \
    MPI_EXPORT Result PMPI_##name(__VA_ARGS__)

// For calls whose logic is an existing function, with this many parameters.
#define MPI_SIZED_ENTRY(name, body, arity) MPI_ENTRY(name, body, arity) MPI_ENTRY(name##_c, body, arity)
// clang-format on
