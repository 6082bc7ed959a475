// The predefined datatypes. Fortran's have the sizes that its compilers give them by default.
#pragma once

#include "mpi/handle.hpp"

#include <array>
#include <cstddef>
#include <cstdint>

namespace tern::mpi {

// Decides which operations apply, and with the size, how.
enum class Family : std::uint8_t {
    text,
    byte,
    logical,
    signed_integer,
    unsigned_integer,
    real,
    complex,
    long_real,
    long_complex,
    pair
};

struct Predefined {
    std::uint16_t handle; // the handles' own macros are not constant expressions
    const char* name;
    Family family;
    std::uint8_t size;       // 0 for a pair
    std::uint16_t value = 0; // the types of a pair's members
    std::uint16_t index = 0;
};

// clang-format off
inline constexpr auto predefined_types = [] {
    using enum Family;
    return std::to_array<Predefined>({
        {0x201, "AINT", signed_integer, sizeof(MPI_Aint)}, {0x202, "COUNT", signed_integer, 8},
        {0x203, "OFFSET", signed_integer, 8}, {0x207, "PACKED", text, 1},
        {0x208, "SHORT", signed_integer, 2}, {0x20c, "UNSIGNED_SHORT", unsigned_integer, 2},
        {0x209, "INT", signed_integer, 4}, {0x20d, "UNSIGNED", unsigned_integer, 4},
        {0x20a, "LONG", signed_integer, sizeof(long)}, {0x20e, "UNSIGNED_LONG", unsigned_integer, sizeof(long)},
        {0x20b, "LONG_LONG_INT", signed_integer, 8}, {0x20f, "UNSIGNED_LONG_LONG", unsigned_integer, 8},
        {0x210, "FLOAT", real, 4}, {0x212, "C_COMPLEX", complex, 8}, {0x213, "CXX_FLOAT_COMPLEX", complex, 8},
        {0x214, "DOUBLE", real, 8}, {0x216, "C_DOUBLE_COMPLEX", complex, 16}, {0x217, "CXX_DOUBLE_COMPLEX", complex, 16},
        {0x218, "LOGICAL", logical, 4}, {0x219, "INTEGER", signed_integer, 4}, {0x21a, "REAL", real, 4},
        {0x21b, "COMPLEX", complex, 8}, {0x21c, "DOUBLE_PRECISION", real, 8}, {0x21d, "DOUBLE_COMPLEX", complex, 16},
        {0x21e, "CHARACTER", text, 1}, {0x220, "LONG_DOUBLE", long_real, sizeof(long double)},
        {0x224, "C_LONG_DOUBLE_COMPLEX", long_complex, 2 * sizeof(long double)},
        {0x225, "CXX_LONG_DOUBLE_COMPLEX", long_complex, 2 * sizeof(long double)},
        {0x238, "C_BOOL", logical, 1}, {0x239, "CXX_BOOL", logical, 1}, {0x23c, "WCHAR", text, sizeof(wchar_t)},
        {0x243, "CHAR", char(-1) < 0 ? signed_integer : unsigned_integer, 1}, {0x247, "BYTE", byte, 1},
        {0x244, "SIGNED_CHAR", signed_integer, 1}, {0x245, "UNSIGNED_CHAR", unsigned_integer, 1},
        {0x240, "INT8_T", signed_integer, 1}, {0x241, "UINT8_T", unsigned_integer, 1},
        {0x248, "INT16_T", signed_integer, 2}, {0x249, "UINT16_T", unsigned_integer, 2},
        {0x250, "INT32_T", signed_integer, 4}, {0x251, "UINT32_T", unsigned_integer, 4},
        {0x258, "INT64_T", signed_integer, 8}, {0x259, "UINT64_T", unsigned_integer, 8},
        {0x2c0, "LOGICAL1", logical, 1}, {0x2c8, "LOGICAL2", logical, 2}, {0x2d0, "LOGICAL4", logical, 4},
        {0x2d8, "LOGICAL8", logical, 8}, {0x2e0, "LOGICAL16", logical, 16},
        {0x2c1, "INTEGER1", signed_integer, 1}, {0x2c9, "INTEGER2", signed_integer, 2},
        {0x2d1, "INTEGER4", signed_integer, 4}, {0x2d9, "INTEGER8", signed_integer, 8},
        {0x2e1, "INTEGER16", signed_integer, 16},
        {0x2ca, "REAL2", real, 2}, {0x2d2, "REAL4", real, 4}, {0x2da, "REAL8", real, 8}, {0x2e2, "REAL16", real, 16},
        {0x2d3, "COMPLEX4", complex, 4}, {0x2db, "COMPLEX8", complex, 8}, {0x2e3, "COMPLEX16", complex, 16},
        {0x2eb, "COMPLEX32", complex, 32},
        {0x228, "FLOAT_INT", pair, 0, 0x210, 0x209}, {0x229, "DOUBLE_INT", pair, 0, 0x214, 0x209},
        {0x22a, "LONG_INT", pair, 0, 0x20a, 0x209}, {0x22b, "2INT", pair, 0, 0x209, 0x209},
        {0x22c, "SHORT_INT", pair, 0, 0x208, 0x209}, {0x22d, "LONG_DOUBLE_INT", pair, 0, 0x220, 0x209},
        {0x230, "2REAL", pair, 0, 0x21a, 0x21a}, {0x231, "2DOUBLE_PRECISION", pair, 0, 0x21c, 0x21c},
        {0x232, "2INTEGER", pair, 0, 0x219, 0x219}});
}();
// clang-format on

inline constexpr std::size_t first_type_handle = 0x200;
inline constexpr std::size_t type_handles = 0x100;

inline constexpr auto scalar_sizes = [] {
    std::array<std::uint8_t, type_handles> sizes{};
    for (const Predefined& type : predefined_types) sizes[type.handle - first_type_handle] = type.size;
    return sizes;
}();

// 0 for a pair, a derived type or a handle that is not valid.
inline MPI_Count scalar_size(MPI_Datatype type) {
    const std::size_t index = number(type) - first_type_handle;
    return index < type_handles ? scalar_sizes[index] : 0;
}

inline MPI_Datatype type_handle(std::uintptr_t handle) { return reinterpret_cast<MPI_Datatype>(handle); }

} // namespace tern::mpi
