// suite [PATTERN] runs the cases that match; suite --end NAME ends the job in a way that a script checks.
#include "job.hpp"

#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <map>

using namespace job;

namespace {

// The receiver takes its time, so the sender reaches MPI_Finalize with all of these unfinished.
void finalize_with_sends_outstanding() {
    static const std::vector<int> out = pattern(2 * long_count, 1);
    std::vector<int> in(long_count);
    MPI_Datatype scattered = every_other_int(long_count);
    if (rank == 0) {
        MPI_Request request = MPI_REQUEST_NULL;
        MPI_Isend(out.data(), long_count, MPI_INT, 1, 0, MPI_COMM_WORLD, &request);
        MPI_Request_free(&request);
        MPI_Isend(out.data(), 1, scattered, 1, 1, MPI_COMM_WORLD, &request);
        MPI_Request_free(&request);
        MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0);
        MPI_Bsend(out.data(), long_count, MPI_INT, 1, 2, MPI_COMM_WORLD);
    } else if (rank == 1) {
        for (const double end = MPI_Wtime() + 0.1; MPI_Wtime() < end;) {
        }
        for (int tag = 0; tag < 3; ++tag) {
            MPI_Recv(in.data(), long_count, MPI_INT, 0, tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            CHECK_EQ(in.back(), out[(long_count - 1) * (tag == 1 ? 2 : 1)]);
        }
        std::puts("all delivered");
    }
    MPI_Type_free(&scattered);
}

// The sender takes its time, so the receiver reaches MPI_Finalize with all of these unmatched. The first
// message is shorter than its receive, the third receive alone is contiguous, and the last gets nothing.
void finalize_with_receives_freed() {
    const std::vector<int> out = pattern(long_count, 1);
    const std::vector counts{2, long_count, 3, 0};
    std::vector in(counts.size(), std::vector(2 * long_count, -1));
    MPI_Datatype scattered = every_other_int(long_count);
    if (rank == 0) {
        usleep(200'000);
        MPI_Ssend(out.data(), counts[0], MPI_INT, 1, 0, MPI_COMM_WORLD);
        for (const int i : {1, 2}) MPI_Send(out.data(), counts[i], MPI_INT, 1, 0, MPI_COMM_WORLD);
    } else {
        std::vector requests(in.size(), MPI_REQUEST_NULL);
        for (std::size_t i = 0; i < in.size(); ++i)
            MPI_Irecv(in[i].data(), i == 2 ? long_count : 1, i == 2 ? MPI_INT : scattered, 0, 0,
                      MPI_COMM_WORLD, &requests[i]);
        for (const int i : {1, 0, 3, 2}) MPI_Request_free(&requests[i]);
    }
    MPI_Type_free(&scattered);
    MPI_Finalize();
    if (rank == 0) return;
    for (std::size_t i = 0; i < in.size(); ++i)
        for (int at = 0, stride = i == 2 ? 1 : 2; at < 2 * long_count; ++at)
            CHECK_EQ(in[i][at], at % stride == 0 && at / stride < counts[i] ? out[at / stride] : -1);
    std::puts("all delivered");
}

void truncate_in_waitall() {
    const std::vector<int> out = pattern(2, 1);
    int in = 0;
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Irecv(&in, 1, MPI_INT, previous, 7, MPI_COMM_WORLD, &request);
    MPI_Send(out.data(), 2, MPI_INT, next, 7, MPI_COMM_WORLD);
    MPI_Waitall(1, &request, MPI_STATUSES_IGNORE);
}

void truncate_freed_receive(MPI_Datatype type) {
    const std::vector<int> out = pattern(3, 1);
    static std::array<int, 3> in;
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Irecv(in.data(), 1, type, previous, 7, MPI_COMM_WORLD, &request);
    MPI_Request_free(&request);
    MPI_Send(out.data(), 3, MPI_INT, next, 7, MPI_COMM_WORLD);
}

void reduce_different_lengths() {
    std::vector<int> values(long_count + rank);
    MPI_Allreduce(MPI_IN_PLACE, values.data(), long_count + rank, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
}

int mapped_boards() {
    std::ifstream maps("/proc/self/maps");
    int count = 0;
    for (std::string line; std::getline(maps, line);) count += line.find("tern-board") != std::string::npos;
    return count;
}

// All but rank 0 run out of boards, so it must do without too.
void run_out_of_boards() {
    const auto sum = [](MPI_Comm among) {
        int ranks = 0;
        MPI_Comm_size(among, &ranks);
        std::vector<int> values(8192, 1);
        MPI_Allreduce(MPI_IN_PLACE, values.data(), 8192, MPI_INT, MPI_SUM, among);
        CHECK(values == std::vector(8192, ranks));
    };
    std::vector<MPI_Comm> others(65);
    for (MPI_Comm& other : others) {
        MPI_Comm_split(MPI_COMM_WORLD, rank == 0, 0, &other);
        sum(other);
    }
    sum(MPI_COMM_WORLD);
    CHECK_EQ(mapped_boards(), rank == 0 ? 0 : 64);
    for (MPI_Comm& other : others) MPI_Comm_free(&other);
    CHECK_EQ(mapped_boards(), 0);
}

void call_at_finalize() {
    const auto on_delete = [](MPI_Comm, int, void*, void*) {
        std::puts("called back");
        return MPI_Barrier(MPI_COMM_WORLD);
    };
    int key = 0;
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, on_delete, &key, nullptr);
    MPI_Comm_set_attr(MPI_COMM_SELF, key, nullptr);
}

const std::map<std::string_view, void (*)()> endings{
    {"outstanding", finalize_with_sends_outstanding},
    {"freed", finalize_with_receives_freed},
    {"truncation", truncate_in_waitall},
    {"freed_plain", [] { truncate_freed_receive(MPI_INT); }},
    {"freed_scattered", [] { truncate_freed_receive(every_other_int(2)); }},
    {"lengths", reduce_different_lengths},
    {"boards", run_out_of_boards},
    {"callback", call_at_finalize},
    {"abort", [] { rank == 1 ? MPI_Abort(MPI_COMM_WORLD, 42) : MPI_Barrier(MPI_COMM_WORLD); }},
    {"bad_rank", [] { MPI_Send(nullptr, 0, MPI_INT, size, 0, MPI_COMM_WORLD); }},
    {"unsupported", [] { MPI_Win_fence(0, MPI_WIN_NULL); }},
    {"late_call", [] { MPI_Finalize(), MPI_Barrier(MPI_COMM_WORLD); }}};

} // namespace

extern "C" long __sysconf(int name) noexcept; // the C library's own

// The collectives choose their algorithms by the number of cores. PRETEND_CORES lets any machine test both
// kinds.
extern "C" [[gnu::visibility("default"), gnu::no_sanitize_address]] long sysconf(int name) noexcept {
    const char* cores = name == _SC_NPROCESSORS_ONLN ? std::getenv("PRETEND_CORES") : nullptr;
    return cores ? std::atol(cores) : __sysconf(name);
}

// NO_BOARDS leaves long collectives to the algorithms that they use between hosts.
extern "C" [[gnu::visibility("default")]] int memfd_create(const char* name, unsigned flags) noexcept {
    if (std::getenv("NO_BOARDS") && std::string_view(name).starts_with("tern-board")) return -1;
    return static_cast<int>(syscall(SYS_memfd_create, name, flags));
}

// A rank that fails ends the job, since the others would wait for it.
bool job::add(const char* name, void (*body)()) {
    return unit::add(name, [=] {
        MPI_Comm_dup(MPI_COMM_WORLD, &comm);
        try {
            body();
        } catch (...) {
            fmt::print(stderr, "{} failed on rank {} of {}\n", name, rank, size);
            MPI_Abort(MPI_COMM_WORLD, 1);
        }
        MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_ARE_FATAL);
        MPI_Comm_free(&comm);
    });
}

int main(int argc, char** argv) {
    if (argc > 2 && argv[2] == std::string_view("early_call")) MPI_Barrier(MPI_COMM_WORLD);
    int provided = 0;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    next = (rank + 1) % size;
    previous = (rank + size - 1) % size;
    int status = 0;
    if (argc > 2)
        endings.at(argv[2])();
    else if (rank == 0 || std::freopen("/dev/null", "w", stdout))
        status = unit::run(argc > 1 ? argv[1] : "*");
    int finalized = 0;
    MPI_Finalized(&finalized);
    if (!finalized) MPI_Finalize();
    return status;
}
