// Starting and ending, inquiries, timers, memory, and handles as integers.
#include "mpi/runtime.hpp"

#include "base/host_name.hpp"
#include "mpi/buffered.hpp"
#include "mpi/comm.hpp"
#include "mpi/entry.hpp"

#include <pthread.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

namespace tern::mpi {

tern_endpoint_t* endpoint = nullptr;

namespace {

enum class Phase { before, running, finalizing, after };

std::atomic<Phase> phase = Phase::before;
int thread_level = MPI_THREAD_SINGLE;
pthread_t main_thread;

std::mutex mutex;                  // guards the next three
std::map<void*, bool> allocations; // whether each is registered
std::vector<void*> numbered_handles;
std::map<void*, int> handle_numbers;

constexpr int first_handle_number = first_object_address;

int to_int(void* handle) {
    if (is_predefined(handle)) return static_cast<int>(number(handle));
    const std::lock_guard lock(mutex);
    const auto [entry, is_new] =
        handle_numbers.emplace(handle, first_handle_number + numbered_handles.size());
    if (is_new) numbered_handles.push_back(handle);
    return entry->second;
}

void* from_int(int value) {
    if (value >= 0 && value < first_handle_number) return reinterpret_cast<void*>(std::intptr_t{value});
    const std::lock_guard lock(mutex);
    const std::size_t index = std::size_t(value) - first_handle_number;
    return index < numbered_handles.size() ? numbered_handles[index] : nullptr;
}

double seconds(int (*read)(clockid_t, timespec*)) {
    timespec time{};
    read(CLOCK_MONOTONIC, &time);
    return static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_nsec) * 1e-9;
}

tern_peer_info_t info_of(int peer) {
    tern_peer_info_t info;
    check(tern_get_peer_info(endpoint, peer, &info));
    return info;
}

} // namespace

void require_running() {
    if (phase == Phase::before) fail(MPI_ERR_OTHER, "MPI_Init has not been called");
    if (phase != Phase::running) fail(MPI_ERR_OTHER, "MPI_Finalize has been called");
}

bool is_finalizing() { return phase == Phase::finalizing; }

bool is_on_this_host(int peer) { return info_of(peer).same_host != 0; }

bool shares_memory(int peer) {
    const std::string_view transport = info_of(peer).transport;
    return transport == "shm" || transport == "self";
}

void abort_job(int status, const std::string& reason) {
    std::fflush(nullptr);
    if (endpoint) tern_abort(endpoint, status, reason.c_str());
    std::fprintf(stderr, "tern: %s\n", reason.c_str());
    _exit(status);
}

MPI_FUNCTION(Init_thread, int*, char***, int wanted, int* provided) {
    if (phase != Phase::before) fail(MPI_ERR_OTHER, "MPI can be initialized only once");
    if (wanted != MPI_THREAD_SINGLE && wanted != MPI_THREAD_FUNNELED && wanted != MPI_THREAD_SERIALIZED &&
        wanted != MPI_THREAD_MULTIPLE)
        fail(MPI_ERR_ARG, "{} is not one of the MPI_THREAD_ levels", wanted);
    required(provided, "provided") = thread_level = wanted;
    if (tern_init(nullptr, &endpoint) != TERN_OK) fail(MPI_ERR_OTHER, "{}", tern_error_message());
    main_thread = pthread_self();
    open_communicators();
    phase = Phase::running;
}

MPI_FUNCTION(Init, int* argc, char*** argv) {
    int provided = 0;
    do_Init_thread(argc, argv, MPI_THREAD_SINGLE, &provided);
}

static void finalize() {
    require_running();
    self.labels.delete_attributes(MPI_COMM_SELF);
    world.labels.delete_attributes(MPI_COMM_WORLD);
    finish_buffered_sends();
    phase = Phase::finalizing;
    const tern_result_t result = tern_finalize(endpoint);
    endpoint = nullptr;
    check(result);
    close_communicators();
    phase = Phase::after;
}
MPI_ENTRY(Finalize, finalize, 0)

MPI_FUNCTION(Abort, MPI_Comm, int status) {
    abort_job(status, fmt::format("MPI_Abort was called with error code {}", status));
}

MPI_FUNCTION(Initialized, int* flag) { required(flag, "flag") = phase != Phase::before; }

MPI_FUNCTION(Finalized, int* flag) { required(flag, "flag") = phase == Phase::after; }

MPI_FUNCTION(Query_thread, int* provided) {
    require_running();
    required(provided, "provided") = thread_level;
}

MPI_FUNCTION(Is_thread_main, int* flag) {
    require_running();
    required(flag, "flag") = pthread_equal(main_thread, pthread_self()) != 0;
}

MPI_FUNCTION(Get_version, int* version, int* subversion) {
    required(version, "version") = MPI_VERSION;
    required(subversion, "subversion") = MPI_SUBVERSION;
}

MPI_FUNCTION(Abi_get_version, int* major, int* minor) {
    required(major, "major") = MPI_ABI_VERSION;
    required(minor, "minor") = MPI_ABI_SUBVERSION;
}

MPI_FUNCTION(Get_library_version, char* version, int* length) {
    required(length, "length") =
        store_text(version, MPI_MAX_LIBRARY_VERSION_STRING, fmt::format("Tern {}", tern_version()));
}

MPI_FUNCTION(Get_processor_name, char* name, int* length) {
    required(length, "length") = store_text(name, MPI_MAX_PROCESSOR_NAME, host_name());
}

MPI_FUNCTION(Alloc_mem, MPI_Aint size, MPI_Info, void* result) {
    constexpr MPI_Aint cache_line = 64;
    constexpr MPI_Aint page = 4096;
    require_running();
    void*& base = required(static_cast<void**>(result), "baseptr");
    not_negative(size, "size", MPI_ERR_ARG);
    if (posix_memalign(&base, size < page ? cache_line : page, std::max(size, MPI_Aint{1})) != 0)
        fail(MPI_ERR_NO_MEM, "cannot allocate {} bytes", size);
    // Registration only saves time later, so memory that cannot be locked is still good.
    const bool registered = size >= page && tern_register_memory(endpoint, base, size) == TERN_OK;
    const std::lock_guard lock(mutex);
    allocations[base] = registered;
}

MPI_FUNCTION(Free_mem, void* base) {
    if (!base) return;
    const std::lock_guard lock(mutex);
    const auto allocation = allocations.extract(base);
    if (!allocation) fail(MPI_ERR_BASE, "the address did not come from MPI_Alloc_mem");
    if (allocation.mapped() && endpoint) check(tern_release_memory(endpoint, base));
    std::free(base);
}

MPI_PLAIN_FUNCTION(double, Wtime, void) { return seconds(clock_gettime); }

MPI_PLAIN_FUNCTION(double, Wtick, void) { return seconds(clock_getres); }

// The standard leaves its meaning to profilers.
MPI_PLAIN_FUNCTION(int, Pcontrol, int, ...) { return MPI_SUCCESS; }

// clang-format off
#define CONVERSIONS(kind, Handle)                                                                            \
    MPI_PLAIN_FUNCTION(int, kind##_toint, Handle handle) { return to_int(handle); }                          \
    MPI_PLAIN_FUNCTION(Handle, kind##_fromint, int value) { return static_cast<Handle>(from_int(value)); }
CONVERSIONS(Comm, MPI_Comm) CONVERSIONS(Errhandler, MPI_Errhandler) CONVERSIONS(File, MPI_File)
CONVERSIONS(Group, MPI_Group) CONVERSIONS(Info, MPI_Info) CONVERSIONS(Message, MPI_Message)
CONVERSIONS(Op, MPI_Op) CONVERSIONS(Request, MPI_Request) CONVERSIONS(Session, MPI_Session)
CONVERSIONS(Type, MPI_Datatype) CONVERSIONS(Win, MPI_Win)
// clang-format on

} // namespace tern::mpi
