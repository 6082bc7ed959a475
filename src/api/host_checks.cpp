#include "api/host_checks.hpp"

#include "base/bytes.hpp"
#include "base/descriptor.hpp"
#include "base/error.hpp"
#include "base/locked_memory.hpp"
#include "base/units.hpp"
#include "boot/launcher.hpp"
#include "endpoint/endpoint.hpp"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/uio.h>

#include <algorithm>
#include <climits>

namespace tern::api {
namespace {

int cross_memory_error() {
    char source = 0;
    char copy = 0;
    const iovec from{&source, 1};
    const iovec to{&copy, 1};
    return process_vm_readv(getpid(), &to, 1, &from, 1, 0) < 0 ? errno : 0;
}

unsigned ptrace_scope() {
    const Descriptor file(open("/proc/sys/kernel/yama/ptrace_scope", O_RDONLY | O_CLOEXEC));
    char digit = '0';
    return file && read(file.get(), &digit, 1) == 1 ? digit - '0' : 0;
}

// Asked of a socket, because a container cannot see the sysctls.
std::size_t largest_socket_buffer() {
    const Descriptor probe(checked(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0), "open a socket"));
    const auto granted = [&](int option) {
        int size = INT_MAX;
        socklen_t length = sizeof size;
        checked(setsockopt(probe.get(), SOL_SOCKET, option, &size, length), "size a socket's buffer");
        checked(getsockopt(probe.get(), SOL_SOCKET, option, &size, &length), "size a socket's buffer");
        return static_cast<std::size_t>(size) / 2; // the kernel doubles it for its own bookkeeping
    };
    return std::min(granted(SO_RCVBUF), granted(SO_SNDBUF));
}

} // namespace

HostLimits HostLimits::read() {
    const std::size_t locked = locked_memory_limit();
    return {locked == SIZE_MAX ? std::nullopt : std::optional(locked), api::cross_memory_error(),
            api::ptrace_scope(), largest_socket_buffer()};
}

Check check_locked_memory(const HostLimits& limits, std::size_t needed) {
    constexpr const char* subject = "locked memory";
    constexpr std::size_t ample = 64 * MiB;
    if (!limits.locked_memory) return {subject, TERN_VERDICT_OK, "unlimited"};

    const std::string limit = "the limit is " + print_size(*limits.locked_memory);
    const char* fix =
        "run `ulimit -l unlimited`; if that is refused, have memlock raised in /etc/security/limits.conf, or "
        "LimitMEMLOCK=infinity set for slurmd, or start the container with --ulimit memlock=-1";
    if (needed == 0)
        return {subject, TERN_VERDICT_OK, limit + ", but only verbs locks memory, and no port is chosen"};
    if (*limits.locked_memory < needed)
        return {subject, TERN_VERDICT_WARNING,
                fmt::format("{}, and verbs cannot be used with less than {}", limit, print_size(needed)),
                fix};
    if (*limits.locked_memory < ample)
        return {subject, TERN_VERDICT_WARNING,
                limit + ", so verbs may shrink its pools and copy long messages", fix};
    return {subject, TERN_VERDICT_OK, limit};
}

Check check_cross_memory(const HostLimits& limits, const Settings& settings) {
    constexpr const char* subject = "cross-memory attach";
    constexpr const char* effect =
        "a long message between local ranks moves only as its sender copies it out";
    if (!settings.allows(Transport::shm) || !settings.shm_cross_memory)
        return {subject, TERN_VERDICT_OK, "the settings leave it unused"};
    if (limits.cross_memory_error != 0)
        return {subject, TERN_VERDICT_WARNING,
                fmt::format("process_vm_readv fails ({}), so {}",
                            std::generic_category().message(limits.cross_memory_error), effect),
                "allow process_vm_readv in the seccomp profile, as Docker's --cap-add SYS_PTRACE does"};
    if (limits.ptrace_scope != 0)
        return {subject, TERN_VERDICT_WARNING,
                fmt::format("kernel.yama.ptrace_scope is {}, so without CAP_SYS_PTRACE {}",
                            limits.ptrace_scope, effect),
                "sysctl -w kernel.yama.ptrace_scope=0"};
    return {subject, TERN_VERDICT_OK, "allowed"};
}

Check check_socket_buffers(const HostLimits& limits, const Settings& settings) {
    constexpr const char* subject = "socket buffers";
    if (!settings.allows(Transport::udp)) return {subject, TERN_VERDICT_OK, "the settings leave UDP unused"};
    const std::string wanted = print_size(settings.udp_buffer);
    if (limits.socket_buffer >= settings.udp_buffer)
        return {subject, TERN_VERDICT_OK, fmt::format("the kernel grants the {} of TERN_UDP_BUFFER", wanted)};
    return {subject, TERN_VERDICT_WARNING,
            fmt::format("the kernel grants {} of the {} in TERN_UDP_BUFFER, which limits bandwidth over UDP",
                        print_size(limits.socket_buffer), wanted),
            fmt::format("sysctl -w net.core.rmem_max={0} net.core.wmem_max={0}", settings.udp_buffer)};
}

Check check_opening(Settings settings) {
    constexpr const char* subject = "start-up";
    settings.log = LogLevel::none;
    try {
        const auto endpoint = std::make_unique<Endpoint>(std::move(settings), Endpoint::Start::alone);
        return {subject, TERN_VERDICT_OK,
                "an endpoint opens, and offers " + offered_by(endpoint->protocol().transports().own())};
    } catch (const Error& error) {
        return {subject, TERN_VERDICT_ERROR, error.what()};
    }
}

Check check_launcher() {
    constexpr const char* subject = "PMIx";
    try {
        return {subject, TERN_VERDICT_OK,
                boot::launcher_serves_pmix()
                    ? "this process's launcher serves it"
                    : "no launcher started this process; ternrun, mpirun, prterun and `srun --mpi=pmix` can"};
    } catch (const Error& error) {
        return {subject, TERN_VERDICT_ERROR, error.what()};
    }
}

} // namespace tern::api
