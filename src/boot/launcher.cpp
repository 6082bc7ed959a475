#include "boot/launcher.hpp"

#include "base/descriptor.hpp"
#include "base/signals_blocked.hpp"
#include "boot/pmix.hpp"

#include <fcntl.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include <array>
#include <cstdlib>
#include <cstring>

namespace tern::boot {
namespace {

struct ForeignLauncher {
    const char* variable; // holds the number of ranks, or is set only when there may be several
    const char* fix;
};

constexpr const char* use_another =
    "start the job with ternrun, Open MPI's mpirun, prterun or `srun --mpi=pmix`";

constexpr std::array foreign_launchers{
    ForeignLauncher{"SLURM_STEP_NUM_TASKS",
                    "use `srun --mpi=pmix` (`srun --mpi=list` shows whether this Slurm has it)"},
    ForeignLauncher{"PMI_SIZE", use_another},
    ForeignLauncher{"PMI_PORT", use_another},
    ForeignLauncher{"OMPI_COMM_WORLD_SIZE", "let the PMIX_* variables reach the program"},
};

const char* variable(const char* name, const char* otherwise = "") {
    const char* const value = std::getenv(name);
    return value != nullptr && *value != '\0' ? value : otherwise;
}

const char* server_uri() { return variable("PMIX_SERVER_URI4", variable("PMIX_SERVER_URI2")); }

std::string advice(pmix_status_t status) {
    if (status == PMIX_ERR_UNREACH)
        return "Either the launcher has ended, or this process does not share its network namespace, or the "
               "PMIX_* variables are left over from another job";
    return fmt::format("If the versions differ, try PMIX_MCA_gds=hash. The launcher asks for the security "
                       "component \"{}\"; if that is missing here, launch with PMIX_MCA_psec=native",
                       variable("PMIX_SECURITY_MODE", "native"));
}

// PMIx leaves its socket open across exec, where a child of the program would keep a dead rank's connection
// alive. It was opened at or after descriptor `first`, and before the next that is free.
void close_connection_on_exec(int first) {
    const char* const port = std::strrchr(server_uri(), ':');
    if (port == nullptr) return;
    for (int descriptor = first; fcntl(descriptor, F_GETFD) >= 0; ++descriptor) {
        sockaddr_in6 peer{}; // IPv4 keeps its port in the same place
        socklen_t length = sizeof peer;
        if (getpeername(descriptor, reinterpret_cast<sockaddr*>(&peer), &length) == 0 &&
            ntohs(peer.sin6_port) == std::atoi(port + 1))
            fcntl(descriptor, F_SETFD, FD_CLOEXEC);
    }
}

} // namespace

bool launcher_serves_pmix() {
    if (*variable("PMIX_NAMESPACE") != '\0') return true;
    for (const auto& [name, fix] : foreign_launchers)
        if (const std::string_view value = variable(name, "1"); value != "1")
            fail(TERN_ERR_LAUNCH,
                 "this process is one of several ({}={}), but its launcher serves no PMIx, so it cannot find "
                 "the others: {}",
                 name, value, fix);
    return false;
}

pmix_proc_t connect_to_launcher() {
    constexpr const char* exported_by_pmix = "PMIX_MCA_psec";
    const bool was_exported = std::getenv(exported_by_pmix) != nullptr;
    const int first_free = Descriptor(open("/", O_PATH | O_CLOEXEC)).get();

    const SignalsBlocked blocked; // for PMIx's thread
    pmix_proc_t self{};
    const pmix_status_t status = PMIx_Init(&self, nullptr, 0);
    if (!was_exported) unsetenv(exported_by_pmix);

    if (status != PMIX_SUCCESS)
        fail(TERN_ERR_LAUNCH,
             "cannot join the launcher's PMIx server: {}. The launcher has PMIx {}, and this process {}. {}",
             PMIx_Error_string(status), variable("PMIX_VERSION", "of an unknown version"), PMIx_Get_version(),
             advice(status));
    close_connection_on_exec(first_free);
    return self;
}

} // namespace tern::boot
