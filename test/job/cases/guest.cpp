// Tern changes nothing that belongs to the program, and lives with what programs and containers do.
#include "../process.hpp"
#include "../transfer.hpp"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <netinet/in.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cfenv>
#include <clocale>
#include <csignal>
#include <cstdio>
#include <set>

namespace tern::test {
namespace {

// A line for each thing that is the program's own.
std::set<std::string> belongings() {
    std::set<std::string> lines;
    const auto note = [&](const std::string& what, auto value) {
        lines.insert(what + " is " + std::to_string(value));
    };
    for (char** variable = environ; *variable != nullptr; ++variable) lines.insert(*variable);
    sigset_t blocked{};
    pthread_sigmask(SIG_BLOCK, nullptr, &blocked);
    for (int signal = 1; signal <= SIGRTMAX; ++signal) {
        struct sigaction action{};
        if (sigaction(signal, nullptr, &action) != 0) continue;
        note("handler of signal " + std::to_string(signal),
             reinterpret_cast<std::uintptr_t>(action.sa_handler));
        note("mask of signal " + std::to_string(signal), sigismember(&blocked, signal));
    }
    cpu_set_t cpus{};
    sched_getaffinity(0, sizeof cpus, &cpus);
    for (unsigned cpu = 0; cpu < CPU_SETSIZE; ++cpu)
        if (CPU_ISSET(cpu, &cpus)) note("an allowed CPU", cpu);
    for (const auto resource : {RLIMIT_NOFILE, RLIMIT_MEMLOCK, RLIMIT_STACK, RLIMIT_CORE}) {
        rlimit limit{};
        getrlimit(resource, &limit);
        note("limit " + std::to_string(resource), limit.rlim_cur);
    }
    for (const int descriptor : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO})
        note("mode of descriptor " + std::to_string(descriptor), fcntl(descriptor, F_GETFL));
    struct stat directory{};
    stat(".", &directory);
    note("working directory", directory.st_ino);
    const mode_t mask = umask(0);
    umask(mask);
    note("umask", mask);
    note("priority", getpriority(PRIO_PROCESS, 0));
    note("dumpable", prctl(PR_GET_DUMPABLE));
    note("timer slack", prctl(PR_GET_TIMERSLACK));
    note("rounding", std::fegetround());
    lines.insert(std::string("locale ") + std::setlocale(LC_ALL, nullptr));
    return lines;
}

struct {
    std::set<std::string> belongings;
    std::vector<int> descriptors;
} original;

constexpr unsigned random_seed = 5;

void record_belongings() {
    original = {belongings(), open_descriptors()};
    srandom(random_seed);
}

void verify_belongings() {
    const std::set<std::string> now = belongings();
    for (const std::string& line : now)
        if (!original.belongings.contains(line)) fail("this is new: %s", line.c_str());
    for (const std::string& line : original.belongings)
        if (!now.contains(line)) fail("this is no longer so: %s", line.c_str());
    const long drawn = random();
    srandom(random_seed);
    CHECK_THAT(drawn, ==, random());
    srandom(random_seed);
}

void leaves_process_alone(Job& job) {
    circulate(job, {job.long_length()});
    verify_belongings();
    for (const int descriptor : open_descriptors())
        if (std::ranges::count(original.descriptors, descriptor) == 0 &&
            fcntl(descriptor, F_GETFD) != FD_CLOEXEC)
            fail("descriptor %d would be inherited across exec", descriptor);
}

void verify_nothing_is_left() {
    verify_belongings();
    CHECK_THAT(open_descriptors().size(), ==, original.descriptors.size());
}

// A thread of Tern's that did not block the signal would get it, and the process would end.
void leaves_signals_to_program(Job& job) {
    circulate(job, {job.long_length()});
    for (const int signal : {SIGUSR2, SIGTERM, SIGINT}) {
        sigset_t wanted{};
        sigaddset(&wanted, signal);
        pthread_sigmask(SIG_BLOCK, &wanted, nullptr);
        kill(getpid(), signal);
        usleep(20'000);
        CHECK_THAT(sigwaitinfo(&wanted, nullptr), ==, signal);
        pthread_sigmask(SIG_UNBLOCK, &wanted, nullptr);
    }
}

volatile std::sig_atomic_t interrupted = 0;

// As a profiler does, from before init until exit, and without SA_RESTART.
void start_interrupting() {
    struct sigaction action{};
    action.sa_handler = [](int) { interrupted = 1; };
    sigaction(SIGUSR1, &action, nullptr);
    sigevent event{};
    event.sigev_notify = SIGEV_SIGNAL;
    event.sigev_signo = SIGUSR1;
    timer_t timer{};
    const itimerspec often{.it_interval = {.tv_nsec = 500'000}, .it_value = {.tv_nsec = 500'000}};
    CHECK(timer_create(CLOCK_MONOTONIC, &event, &timer) == 0 &&
          timer_settime(timer, 0, &often, nullptr) == 0);
}

void interrupted_calls(Job& job) {
    interrupted = 0;
    const auto start = Clock::now();
    CHECK_RESULT(tern_probe(job.endpoint, job.previous(), 77, TERN_EXACT_TAG, timeout(200ms), nullptr),
                 TERN_PENDING);
    CHECK_THAT(seconds_since(start), >=, 0.2);
    CHECK(interrupted == 1);
}

// The children neither disturb transfers that are under way nor, by leaving, close the parent's endpoint.
void forks(Job& job) {
    for (std::uint64_t round = 0; round < 4; ++round) {
        const Message message{2 * mib, round};
        Receive incoming(job, job.previous(), message.length);
        Send outgoing(job, job.next(), message);
        const pid_t child = fork();
        if (child == 0) {
            std::memset(outgoing.buffer.data(), 0, message.length);
            if (round % 2 == 0) execlp("true", "true", nullptr);
            std::exit(0);
        }
        int status = -1;
        CHECK(waitpid(child, &status, 0) == child && status == 0);
        incoming.finish(job.previous(), message);
        outgoing.finish();
    }
}

// Tern's descriptors then come beyond what select() can watch.
void open_many_descriptors() {
    rlimit limit{};
    getrlimit(RLIMIT_NOFILE, &limit);
    limit.rlim_cur = limit.rlim_max;
    setrlimit(RLIMIT_NOFILE, &limit);
    for (int descriptor = 0; descriptor <= FD_SETSIZE;) {
        descriptor = dup(STDERR_FILENO);
        CHECK(descriptor >= 0);
    }
}

// As a container's default profile does.
void deny_calls(std::initializer_list<std::uint32_t> calls) {
    std::vector<sock_filter> program{BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr))};
    for (const std::uint32_t call : calls) {
        program.push_back(BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1));
        program.push_back(BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM));
    }
    program.push_back(BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW));
    const sock_fprog filter{static_cast<unsigned short>(program.size()), program.data()};
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
          prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0);
}

void deny_cross_memory() { deny_calls({SYS_process_vm_readv, SYS_process_vm_writev}); }
void deny_newer_calls() { deny_calls({SYS_membarrier, SYS_pidfd_open, SYS_pidfd_getfd, SYS_epoll_pwait2}); }

void circulate_long(Job& job) {
    for (std::uint64_t round = 0; round < 4; ++round) circulate(job, {3 * mib + round, round});
}

// Cross-memory attach has worked, and stops working for one rank.
void becomes_undumpable(Job& job) {
    circulate_long(job);
    if (job.rank == job.last()) CHECK(prctl(PR_SET_DUMPABLE, 0) == 0);
    job.barrier();
    circulate_long(job);
}

// Prints the UDP ports that this rank has open.
void list_ports(Job& job) {
    circulate(job, {8});
    for (const int descriptor : open_descriptors()) {
        if (socket_option(descriptor, SO_PROTOCOL) != IPPROTO_UDP) continue;
        sockaddr_in6 address{}; // an IPv4 address has its port in the same place
        socklen_t length = sizeof address;
        getsockname(descriptor, reinterpret_cast<sockaddr*>(&address), &length);
        std::fprintf(stderr, "port %u\n", ntohs(address.sin6_port));
    }
}

const Cases cases{
    {"leaves_process_alone", Case::by_name, leaves_process_alone, record_belongings, nullptr,
     verify_nothing_is_left},
    {"leaves_signals_to_program", Case::by_name, leaves_signals_to_program},
    {"interrupted_calls", Case::by_name, interrupted_calls, start_interrupting},
    {"forks", Case::by_name, forks},
    {"many_descriptors", Case::by_name, circulate_long, open_many_descriptors},
    {"cross_memory_denied", Case::by_name, circulate_long, deny_cross_memory},
    {"newer_calls_denied", Case::by_name, circulate_long, deny_newer_calls},
    {"becomes_undumpable", Case::by_name, becomes_undumpable},
    {"list_ports", Case::by_name, list_ports},
};

} // namespace
} // namespace tern::test
