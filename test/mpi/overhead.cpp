// A benchmark, not a test: what each MPI call costs beyond the native call under it.
// One thread sends 8 bytes to itself, through MPI and through an endpoint of its own.
#include <fmt/core.h>
#include <tern/mpi.h>
#include <tern/tern.h>

#include <algorithm>
#include <array>

namespace {

constexpr int window = 64;
constexpr int rounds = 200;
constexpr int trials = 300;

std::array<double, window> values{};
std::array<MPI_Request, window> receives{};
std::array<MPI_Request, window> sends{};
std::array<tern_request_t*, window> native_receives{};
std::array<tern_request_t*, window> native_sends{};

void each(auto call) {
    for (int i = 0; i < window; ++i) call(i);
}

double nanoseconds(auto round) {
    const double start = MPI_Wtime();
    for (int i = 0; i < rounds; ++i) round();
    return (MPI_Wtime() - start) * 1e9 / (rounds * window);
}

// The best of many short trials, taken in turn, which leaves out what else the machine is doing.
void compare(const char* name, int calls, auto mpi_round, auto native_round) {
    double mpi = 1e9;
    double native = 1e9;
    for (int i = 0; i < trials; ++i) {
        mpi = std::min(mpi, nanoseconds(mpi_round));
        native = std::min(native, nanoseconds(native_round));
    }
    fmt::print("{:<24}{:>10.1f}{:>10.1f}{:>16.2f}\n", name, mpi, native, (mpi - native) / calls);
}

} // namespace

int main() {
    int provided = 0;
    int me = 0;
    MPI_Init_thread(nullptr, nullptr, MPI_THREAD_MULTIPLE, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &me);
    tern_endpoint_t* own = nullptr;
    tern_address_t address{};
    int peer = 0;
    const std::array<const char*, 2> options{"TERN_TRANSPORTS=shm"};
    if (tern_open(options.data(), &own) || tern_get_address(own, &address) ||
        tern_add_peer(own, &address, &peer)) {
        fmt::print(stderr, "{}\n", tern_error_message());
        return 1;
    }

    const double value = 1;
    const auto mpi_start = [&] {
        each([&](int i) { MPI_Irecv(&values[i], 1, MPI_DOUBLE, me, 1, MPI_COMM_WORLD, &receives[i]); });
        each([&](int i) { MPI_Isend(&value, 1, MPI_DOUBLE, me, 1, MPI_COMM_WORLD, &sends[i]); });
    };
    const auto native_start = [&] {
        each([&](int i) {
            tern_irecv(own, &values[i], 8, peer, 1, TERN_EXACT_TAG, nullptr, &native_receives[i]);
        });
        each([&](int i) { tern_isend(own, &value, 8, peer, 1, TERN_SEND_ELIDE, nullptr, &native_sends[i]); });
    };

    fmt::print("{:<24}{:>10}{:>10}{:>16}\n", "ns for one message", "MPI", "native", "extra per call");
    compare(
        "Send, Recv", 2,
        [&] {
            each([&](int) { MPI_Send(&value, 1, MPI_DOUBLE, me, 1, MPI_COMM_WORLD); });
            each([&](int i) {
                MPI_Recv(&values[i], 1, MPI_DOUBLE, me, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            });
        },
        [&] {
            each([&](int) { tern_send(own, &value, 8, peer, 1, 0); });
            each([&](int i) { tern_recv(own, &values[i], 8, peer, 1, TERN_EXACT_TAG, nullptr); });
        });
    compare(
        "Irecv, Isend, Waitall", 2,
        [&] {
            mpi_start();
            MPI_Waitall(window, receives.data(), MPI_STATUSES_IGNORE);
            MPI_Waitall(window, sends.data(), MPI_STATUSES_IGNORE);
        },
        [&] {
            native_start();
            tern_wait_all(own, window, native_receives.data(), nullptr);
            tern_wait_all(own, window, native_sends.data(), nullptr);
        });
    compare(
        "Irecv, Isend, 2 Waits", 4,
        [&] {
            mpi_start();
            each([&](int i) {
                MPI_Wait(&receives[i], MPI_STATUS_IGNORE), MPI_Wait(&sends[i], MPI_STATUS_IGNORE);
            });
        },
        [&] {
            native_start();
            each([&](int i) {
                tern_wait(own, &native_receives[i], nullptr), tern_wait(own, &native_sends[i], nullptr);
            });
        });
    tern_close(own);
    return MPI_Finalize();
}
