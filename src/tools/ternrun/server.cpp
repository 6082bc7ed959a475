#include "tools/ternrun/server.hpp"

#include "base/host_name.hpp"
#include "base/units.hpp"
#include "boot/pmix.hpp"

#include <pmix_server.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>

namespace tern::run {
namespace {

using boot::Attributes;
using boot::require;

// The server's first message is one of these, and then the ranks' variables or what went wrong.
constexpr char ready = '+';
constexpr char failed = '-';

// Checks are counted, not timed, so that a machine that was suspended is no cause.
constexpr unsigned most_unanswered_checks = 10;

constexpr std::array<std::pair<const char*, const char*>, 3> rank_defaults{{
    // Without it, each process of a program built with Open MPI 4 takes itself for the whole job.
    {"OMPI_MCA_schizo", "ompi"},
    // Every rank would keep room for 512 events, and the tables to talk to servers older than PMIx 3.
    {"PMIX_MCA_pmix_max_events", "16"},
    {"PMIX_MCA_bfrops", "^v12,v20,v21"},
}};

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

pmix_status_t post(void* channel, Event event) {
    send(*static_cast<int*>(channel), &event, sizeof event, MSG_NOSIGNAL);
    return PMIX_OPERATION_SUCCEEDED;
}

void start_pmix(const Machine& machine) {
    // The other stores keep files, which SIGKILL would leave behind.
    setenv("PMIX_MCA_gds", "hash", 1);
    setenv("PMIX_MCA_psec", "native", 0);
    // The shortcut for local fences can complete one twice.
    setenv("PMIX_MCA_pmix_server_fence_localonly_opt", "0", 1);

    using enum Event::Kind;
    pmix_server_module_t module{};
    module.client_connected = [](const pmix_proc_t* client, void* channel, pmix_op_cbfunc_t, void*) {
        return post(channel, {joined, client->rank});
    };
    module.client_finalized = [](const pmix_proc_t* client, void* channel, pmix_op_cbfunc_t, void*) {
        return post(channel, {finalized, client->rank});
    };
    module.abort = [](const pmix_proc_t* client, void* channel, int status, const char*, pmix_proc_t*,
                      std::size_t, pmix_op_cbfunc_t,
                      void*) { return post(channel, {aborted, client->rank, status}); };
    module.fence_nb = complete_fence;

    // Without a topology, PMIx would load its own, with every PCI device.
    std::string source = "hwloc";
    pmix_topology_t topology{source.data(), machine.topology()};
    pmix_info_t given{.key = PMIX_TOPOLOGY2, .value = {.type = PMIX_TOPO, .data = {.topo = &topology}}};
    require(PMIx_server_init(&module, &given, 1), "start its server, which needs the loopback interface up");
}

void describe_job(const std::string& name, const Options& options) {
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
    require(PMIx_server_register_nspace(process(name, 0).nspace, static_cast<int>(size), job.data(),
                                        job.size(), nullptr, nullptr),
            "register the job");
}

// Gives rank 0's variables, a line each.
std::string admit_ranks(const std::string& name, unsigned ranks, int& channel) {
    pmix_proc_t client{};
    for (unsigned rank = ranks; rank-- > 0;) {
        client = process(name, rank);
        // Requests are served in order, so only the last needs waiting for.
        const pmix_op_cbfunc_t ignore = [](pmix_status_t, void*) {};
        require(PMIx_server_register_client(&client, geteuid(), getegid(), &channel,
                                            rank == 0 ? nullptr : ignore, nullptr),
                "register a rank");
    }
    char** variables = nullptr;
    require(PMIx_server_setup_fork(&client, &variables), "prepare the ranks' environment");
    std::string lines;
    for (; *variables != nullptr; ++variables) lines += fmt::format("{}\n", *variables);
    return lines;
}

[[noreturn]] void serve(int channel, const Options& options, const Machine& machine) {
    prctl(PR_SET_NAME, "ternrun-pmix");
    std::string greeting;
    try {
        const std::string name = secret_name();
        start_pmix(machine);
        describe_job(name, options);
        greeting = ready + admit_ranks(name, options.ranks(), channel);
    } catch (const std::exception& error) {
        greeting = failed + std::string(error.what());
    }
    send(channel, greeting.data(), greeting.size(), MSG_NOSIGNAL);
    for (char question = 0; TEMP_FAILURE_RETRY(recv(channel, &question, 1, 0)) > 0;) {
        // It does nothing, but on PMIx's thread.
        const pmix_proc_t nobody = process("nobody", 0);
        PMIx_server_deregister_client(&nobody, nullptr, nullptr);
        post(&channel, {Event::Kind::server_works});
    }
    _exit(EXIT_SUCCESS);
}

} // namespace

Server::Server(const Options& options, const Machine& machine) {
    std::array<int, 2> ends{};
    checked(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()), "make a socket pair");
    channel_ = Descriptor(ends[0]);
    pid_ = checked(fork(), "start the PMIx server");
    if (pid_ == 0) {
        channel_ = {};
        serve(ends[1], options, machine);
    }
    close(ends[1]);

    std::array<char, 16384> greeting;
    const ssize_t length = recv(channel_.get(), greeting.data(), greeting.size(), 0);
    if (length <= 0) throw Refusal("the PMIx server crashed as it started", EXIT_FAILURE);
    const std::string text(&greeting[1], length - 1);
    if (greeting[0] == failed) throw Refusal(text, EXIT_FAILURE);
    for (const std::string_view line : split(text, "\n")) variables_.emplace_back(line);
    for (const auto& [name, value] : rank_defaults)
        if (std::getenv(name) == nullptr) variables_.push_back(fmt::format("{}={}", name, value));
}

Server::~Server() {
    kill();
    waitpid(pid_, nullptr, 0);
}

void Server::kill() {
    if (!gone()) ::kill(pid_, SIGKILL);
    channel_ = {};
}

void Server::check() {
    next_check_ = Clock::now() + 1s;
    if (unanswered_checks_ == 0) send(channel_.get(), "?", 1, MSG_NOSIGNAL | MSG_DONTWAIT);
    if (++unanswered_checks_ > most_unanswered_checks) kill();
}

std::vector<std::string> Server::variables_for(unsigned rank) const {
    std::vector<std::string> variables = variables_;
    variables.push_back(fmt::format("PMIX_RANK={}", rank));
    return variables;
}

std::vector<Event> Server::take_events() {
    std::vector<Event> events;
    Event event{};
    ssize_t length = 0;
    while ((length = recv(channel_.get(), &event, sizeof event, MSG_DONTWAIT)) > 0) {
        if (event.kind == Event::Kind::server_works)
            unanswered_checks_ = 0;
        else
            events.push_back(event);
    }
    if (length == 0 || errno == ECONNRESET) channel_ = {};
    return events;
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
