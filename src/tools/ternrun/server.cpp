#include "tools/ternrun/server.hpp"

#include "boot/pmix.hpp"

#include <pmix_server.h>
#include <sys/eventfd.h>
#include <sys/random.h>

#include <algorithm>

namespace tern::run {
namespace {

using boot::Attributes;
using boot::require;

// PMIx listens on the loopback interface, and believes whatever user a client claims to be. What keeps
// other users out is that they cannot guess the job's name.
std::string secret_name() {
    std::array<std::uint64_t, 2> random{};
    checked(getentropy(random.data(), sizeof random), "get random bytes");
    return fmt::format("ternrun.{:016x}{:016x}", random[0], random[1]);
}

pmix_proc_t process(const std::string& job, pmix_rank_t rank) {
    pmix_proc_t named{.rank = rank};
    job.copy(named.nspace, PMIX_MAX_NSLEN);
    return named;
}

// With every rank on this host, the local part of a collective is all of it.
pmix_status_t complete_fence(const pmix_proc_t*, std::size_t, const pmix_info_t*, std::size_t, char* data,
                             std::size_t size, pmix_modex_cbfunc_t done, void* context) {
    done(PMIX_SUCCESS, data, size, context, std::free, data);
    return PMIX_SUCCESS;
}

} // namespace

Server::Server(const Options& options, const Machine& machine)
    : name_(secret_name()), doorbell_(checked(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "make an eventfd")) {
    // The other stores keep files, which SIGKILL would leave behind.
    setenv("PMIX_MCA_gds", "hash", 1);
    setenv("PMIX_MCA_psec", "native", 0);

    using enum Event::Kind;
    pmix_server_module_t module{};
    module.client_connected = [](const pmix_proc_t* client, void* self, pmix_op_cbfunc_t, void*) {
        static_cast<Server*>(self)->post({joined, client->rank});
        return PMIX_OPERATION_SUCCEEDED;
    };
    module.client_finalized = [](const pmix_proc_t* client, void* self, pmix_op_cbfunc_t, void*) {
        static_cast<Server*>(self)->post({finalized, client->rank});
        return PMIX_OPERATION_SUCCEEDED;
    };
    module.abort = [](const pmix_proc_t* client, void* self, int status, const char*, pmix_proc_t*,
                      std::size_t, pmix_op_cbfunc_t, void*) {
        static_cast<Server*>(self)->post({aborted, client->rank, status});
        return PMIX_OPERATION_SUCCEEDED;
    };
    module.fence_nb = complete_fence;

    // Without a topology, PMIx would load its own, with every PCI device.
    std::string source = "hwloc";
    pmix_topology_t topology{source.data(), machine.topology()};
    pmix_info_t given{.key = PMIX_TOPOLOGY2, .value = {.type = PMIX_TOPO, .data = {.topo = &topology}}};
    require(PMIx_server_init(&module, &given, 1), "start its server, which needs the loopback interface up");
    describe_job(options);
}

Server::~Server() { PMIx_server_finalize(); }

void Server::describe_job(const Options& options) {
    const std::uint32_t size = options.ranks();
    const std::string host = host_name();
    std::string everyone = "0";
    for (unsigned rank = 1; rank < size; ++rank) everyone += fmt::format(",{}", rank);

    Attributes job;
    for (const char* key : {PMIX_JOB_SIZE, PMIX_UNIV_SIZE, PMIX_MAX_PROCS, PMIX_LOCAL_SIZE, PMIX_NODE_SIZE})
        job.add(key, size);
    job.add(PMIX_NUM_NODES, 1U).add(PMIX_JOB_NUM_APPS, static_cast<std::uint32_t>(options.programs.size()));
    job.add(PMIX_LOCAL_PEERS, everyone.c_str());
    job.add(PMIX_NODE_MAP, ("raw:" + host).c_str()).add(PMIX_PROC_MAP, ("raw:" + everyone).c_str());

    pmix_rank_t rank = 0;
    for (std::uint32_t program = 0; program < options.programs.size(); ++program)
        for (unsigned copy = 0; copy < options.programs[program].ranks; ++copy, ++rank) {
            const auto local_rank = static_cast<std::uint16_t>(rank);
            Attributes one;
            one.add(PMIX_RANK, &rank, PMIX_PROC_RANK).add(PMIX_APPNUM, program);
            one.add(PMIX_LOCAL_RANK, local_rank).add(PMIX_NODE_RANK, local_rank).add(PMIX_NODEID, 0U);
            job.add(PMIX_PROC_DATA, one);
        }
    require(PMIx_server_register_nspace(process(name_, 0).nspace, static_cast<int>(size), job.data(),
                                        job.size(), nullptr, nullptr),
            "register the job");
}

std::vector<std::string> Server::admit(unsigned rank) {
    const pmix_proc_t client = process(name_, rank);
    require(PMIx_server_register_client(&client, geteuid(), getegid(), this, nullptr, nullptr),
            "register a rank");
    char** added = nullptr;
    require(PMIx_server_setup_fork(&client, &added), "prepare a rank's environment");
    // Without this, each process of a program built with Open MPI 4 takes itself for the whole job.
    std::vector<std::string> variables{"OMPI_MCA_schizo=ompi"};
    for (char** entry = added; *entry != nullptr; ++entry) {
        variables.emplace_back(*entry);
        std::free(*entry);
    }
    std::free(added);
    return variables;
}

void Server::post(Event event) {
    const std::scoped_lock lock(mutex_);
    events_.push_back(event);
    eventfd_write(doorbell_.get(), 1);
}

std::vector<Event> Server::take_events() {
    const std::scoped_lock lock(mutex_);
    eventfd_t rings = 0;
    eventfd_read(doorbell_.get(), &rings);
    return std::exchange(events_, {});
}

void forget_outer_job() {
    constexpr std::array inherited{"PMIX_SERVER_",   "PMIX_NAMESPACE=",     "PMIX_RANK=", "PMIX_DSTORE_",
                                   "PMIX_HOSTNAME=", "PMIX_SECURITY_MODE=", "PMIX_GDS_",  "PMIX_BFROP_",
                                   "PMIX_LAUNCHER_", "PMIX_KEEPALIVE_"};
    std::vector<std::string> names;
    for (char** entry = environ; *entry != nullptr; ++entry)
        if (const std::string_view variable = *entry;
            std::ranges::any_of(inherited, [&](const char* start) { return variable.starts_with(start); }))
            names.emplace_back(variable.substr(0, variable.find('=')));
    for (const std::string& name : names) unsetenv(name.c_str());
}

} // namespace tern::run
