// Ownership of libibverbs objects, and its ways of reporting failure.
#pragma once

#include "base/error.hpp"

#include <fcntl.h>
#include <infiniband/verbs.h>

#include <cstdint>
#include <memory>
#include <utility>

namespace tern::verbs {

template <auto Destroy>
struct Destroyer {
    template <typename T>
    void operator()(T* object) const {
        Destroy(object);
    }
};

template <typename T, auto Destroy>
using Owned = std::unique_ptr<T, Destroyer<Destroy>>;

// Takes the error number that most verbs return. `purpose` completes "cannot ...".
inline void succeed(int error, const char* purpose) {
    if (error == 0) return;
    // A locked-memory limit of zero gives EPERM.
    fail(error == ENOMEM || error == EPERM ? TERN_ERR_NO_MEMORY : TERN_ERR_SYSTEM, "cannot {}: {}", purpose,
         std::generic_category().message(error));
}

// Passes on a new object, unless it is null.
template <typename T>
T* made(T* object, const char* purpose) {
    if (object == nullptr) succeed(errno != 0 ? errno : EIO, purpose);
    return object;
}

inline void never_block(int descriptor) {
    checked(::fcntl(descriptor, F_SETFL, O_NONBLOCK), "make an event channel non-blocking");
}

constexpr std::size_t bytes_in(ibv_mtu mtu) { return std::size_t{128} << mtu; }

// Every datagram lands behind this much room for a global route header, whether or not one came.
inline constexpr std::size_t route_header_size = 40;

inline ibv_sge segment(const std::byte* start, std::size_t length, std::uint32_t key) {
    return {reinterpret_cast<std::uintptr_t>(start), static_cast<std::uint32_t>(length), key};
}

} // namespace tern::verbs
