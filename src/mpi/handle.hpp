// A handle is a small predefined number, or the address of an object that the program made.
#pragma once

#include "mpi/error.hpp"

#include <cstdint>

namespace tern::mpi {

inline std::uintptr_t number(const void* handle) { return reinterpret_cast<std::uintptr_t>(handle); }

inline constexpr std::uintptr_t first_object_address = 0x1000;

inline bool is_predefined(const void* handle) { return number(handle) < first_object_address; }

// The first word of every object tells a live one of the right kind from a freed or mistaken handle.
template <typename Self, typename Handle, int error_code>
class Object {
public:
    Object() = default;
    Object(const Object&) = delete;
    Object& operator=(const Object&) = delete;
    ~Object() { set_live(false); }

    [[nodiscard]] static Self* find(Handle handle) {
        auto* object = reinterpret_cast<Self*>(handle);
        return !is_predefined(handle) && object->live() ? object : nullptr;
    }

    [[nodiscard]] static Self& from(Handle handle) {
        if (Self* object = find(handle)) return *object;
        fail(error_code, "the {} is {}", Self::noun,
             is_predefined(handle) ? "null, or a predefined one that this call does not take"
                                   : "not valid: it was freed, or never made");
    }

    [[nodiscard]] Handle handle() { return reinterpret_cast<Handle>(static_cast<Self*>(this)); }
    [[nodiscard]] bool live() const { return seal_ == live_seal; }
    void set_live(bool live) { seal_ = live ? live_seal : 0; }

private:
    static constexpr std::uint32_t live_seal = 0x7e54'0000 + error_code;
    volatile std::uint32_t seal_ = live_seal; // volatile, or the destructor's store would be dropped
};

} // namespace tern::mpi
