// A rank for the launch tests: rank [DEED [RANK]]. One rank, by default the last, does the deed after it has
// joined the job; the others wait for it in the final fence.
#include "base/error.hpp"
#include "boot/job.hpp"

#include <fcntl.h>
#include <sched.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <future>

namespace {

using tern::boot::Job;

void expect(bool condition, const std::string& otherwise) {
    if (!condition) throw std::runtime_error(otherwise);
}

void exchange(Job& job, unsigned round) {
    const auto key_of = [&](int rank) { return (std::uint64_t{round} << 32) + rank; };
    tern::Address own{};
    own.key = key_of(job.rank());
    const std::vector<tern::Address> all = job.exchange(own);
    expect(std::ssize(all) == job.size(), "too few addresses");
    for (int rank = 0; rank < job.size(); ++rank) expect(all[rank].key == key_of(rank), "a wrong address");
}

void fence(Job& job) {
    auto done = std::make_shared<std::promise<void>>();
    job.start_fence([done] { done->set_value(); });
    done->get_future().wait();
}

// All that belongs to the program, and that joining a job might change.
std::string belongings() {
    std::string all;
    for (char** variable = environ; *variable != nullptr; ++variable) all += fmt::format("{}\n", *variable);
    sigset_t blocked;
    pthread_sigmask(SIG_SETMASK, nullptr, &blocked);
    for (int signal = 1; signal < 32; ++signal) {
        struct sigaction action{};
        sigaction(signal, nullptr, &action);
        all += fmt::format("signal {} {} {}\n", signal, action.sa_handler == SIG_DFL,
                           sigismember(&blocked, signal));
    }
    cpu_set_t cpus;
    sched_getaffinity(0, sizeof cpus, &cpus);
    all += fmt::format("{} processors\n", CPU_COUNT(&cpus));
    for (int descriptor = 0; descriptor < 64; ++descriptor)
        if (fcntl(descriptor, F_GETFD) == 0)
            all += fmt::format("inheritable {} {}\n", descriptor, fcntl(descriptor, F_GETFL));
    return all;
}

// Were PMIx's thread to take the signal, it would end the process.
void expect_signal_to_wait() {
    sigset_t wanted;
    sigemptyset(&wanted);
    sigaddset(&wanted, SIGUSR1);
    pthread_sigmask(SIG_BLOCK, &wanted, nullptr);
    kill(getpid(), SIGUSR1);
    usleep(50'000);
    expect(sigwaitinfo(&wanted, nullptr) == SIGUSR1, "the signal was lost");
}

int run(std::string_view deed, int doer) {
    const std::string before = belongings();
    {
        Job job;
        if (doer < 0) doer = job.size() - 1;
        if (job.rank() != doer) deed = "";
        if (deed == "crash-in-init") raise(SIGKILL);
        exchange(job, 1);
        exchange(job, 2);
        job.take_seat();
        const std::string after = belongings();
        expect(after == before, "joining the job changed\n" + before + "to\n" + after);
        expect_signal_to_wait();

        fmt::print("rank {} of {}, {} on {}, pid {}\n", job.rank(), job.size(), job.local_size(),
                   job.host_of(job.rank()), getpid());
        std::fflush(stdout);
        fence(job);
        if (deed == "abort") job.abort(7, "the mesh is inside out");
        if (deed == "abort-256") job.abort(256, nullptr);
        if (deed == "crash") raise(SIGKILL);
        if (deed == "no-finalize") _exit(0);
        if (deed == "hang") sleep(600);
        fence(job);
    }
    fmt::print("finished\n");
    return 0;
}

} // namespace

int main(int argc, char** argv) {
    try {
        return run(argc > 1 ? argv[1] : "", argc > 2 ? std::atoi(argv[2]) : -1);
    } catch (const std::exception& error) {
        fmt::print(stderr, "rank: {}\n", error.what());
        return 1;
    }
}
