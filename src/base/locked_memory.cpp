#include "base/locked_memory.hpp"

#include "base/error.hpp"

#include <linux/capability.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <array>

// The C library has it, but declares it nowhere.
extern "C" int capget(cap_user_header_t header, cap_user_data_t sets);

namespace tern {
namespace {

bool has_ipc_lock() {
    __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
    std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> sets{};
    return capget(&header, sets.data()) == 0 && (sets[0].effective >> CAP_IPC_LOCK & 1U) != 0;
}

// Root in a rootless container has every capability, but the kernel honours this one only outside.
bool in_initial_user_namespace() {
    constexpr ino_t initial = 0xeffffffd;
    struct stat own{};
    return ::stat("/proc/self/ns/user", &own) == 0 && own.st_ino == initial;
}

} // namespace

std::size_t locked_memory_limit() {
    if (has_ipc_lock() && in_initial_user_namespace()) return SIZE_MAX;
    rlimit limit{};
    checked(::getrlimit(RLIMIT_MEMLOCK, &limit), "read the limit on locked memory");
    return limit.rlim_cur;
}

} // namespace tern
