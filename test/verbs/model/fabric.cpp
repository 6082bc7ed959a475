#include "fabric.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <string_view>

namespace model {
namespace {

void require(bool condition, const char* what) {
    if (condition) return;
    std::perror(what);
    std::abort();
}

std::uint64_t number_in(const char* variable) {
    const char* text = std::getenv(variable);
    return text == nullptr ? 0 : std::stoull(text);
}

Profile profile_from_environment() {
    const char* text = std::getenv("MODEL_PROFILE");
    constexpr std::array<std::string_view, 3> names{"infiniband", "roce", "datagram"};
    const auto* found = std::ranges::find(names, text == nullptr ? names[0] : text);
    errno = EINVAL;
    require(found != names.end(), "model: MODEL_PROFILE");
    return static_cast<Profile>(found - names.begin());
}

void build(Fabric& shared) {
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
    pthread_mutex_init(&shared.mutex, &attributes);

    Conditions& conditions = shared.conditions;
    build_hosts(conditions, profile_from_environment());
    conditions.loss_percent = static_cast<unsigned>(number_in("MODEL_LOSS"));
    conditions.repeat_percent = conditions.swap_percent = conditions.loss_percent / 2;
    Port& fickle = conditions.hosts[1].adapters[0].ports[0];
    fickle.goes_down_at = number_in("MODEL_CUT");
    fickle.unplugged = number_in("MODEL_UNPLUGGED") != 0;
    fickle.next_lid = static_cast<std::uint16_t>(number_in("MODEL_NEW_LID"));
    shared.built = true;
}

// Each process locks the byte of the file that has its number. So the kernel can say whether it still
// lives and what its pid is, and a recycled pid is never written to.
struct Membership {
    Membership() {
        const char* path = std::getenv("MODEL_FABRIC");
        file = path != nullptr ? ::open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600)
                               : ::memfd_create("model", MFD_CLOEXEC);
        require(file >= 0 && ::flock(file, LOCK_EX) == 0 && ::ftruncate(file, sizeof(Fabric)) == 0,
                "model: MODEL_FABRIC");
        shared = static_cast<Fabric*>(
            ::mmap(nullptr, sizeof(Fabric), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0));
        require(shared != MAP_FAILED, "model: mmap");
        if (!shared->built) build(*shared);
        process = shared->processes++;
        struct flock own = byte_of(process);
        require(::fcntl(file, F_SETLK, &own) == 0 && ::flock(file, LOCK_UN) == 0, "model: lock");
        host = static_cast<unsigned>(number_in("PMIX_RANK") % shared->conditions.hosts.size());
        // Under Yama, the other ranks may then write here: they descend from the same launcher.
        if (path != nullptr) ::prctl(PR_SET_PTRACER, ::getppid());
    }

    static struct flock byte_of(unsigned process) {
        return {.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = process, .l_len = 1};
    }

    // 0 if it has gone.
    [[nodiscard]] pid_t pid_of(unsigned other) const {
        if (other == process) return ::getpid();
        struct flock holder = byte_of(other);
        return ::fcntl(file, F_GETLK, &holder) == 0 && holder.l_type != F_UNLCK ? holder.l_pid : 0;
    }

    int file;
    Fabric* shared;
    unsigned process;
    unsigned host;
};

Membership& membership() {
    static Membership own;
    return own;
}

bool copy_across(decltype(::process_vm_readv)& copy, unsigned opening, std::span<const ibv_sge> theirs,
                 iovec local) {
    const pid_t pid = membership().pid_of(fabric().openings.at(opening).process);
    if (pid == 0) return false;
    std::array<iovec, most_segments> remote{};
    for (std::size_t i = 0; i < theirs.size(); ++i)
        remote.at(i) = {reinterpret_cast<void*>(theirs[i].addr), theirs[i].length};
    const ssize_t copied = copy(pid, &local, 1, remote.data(), theirs.size(), 0);
    if (copied < 0 && errno == ESRCH) return false;
    require(copied >= 0 || errno == EFAULT, "model: copy between processes");
    if (copied != static_cast<ssize_t>(local.iov_len))
        violation(EFAULT, "registered memory has been unmapped");
    return true;
}

} // namespace

Fabric& fabric() { return *membership().shared; }
unsigned this_process() { return membership().process; }
unsigned this_host() { return membership().host; }

Lock::Lock() {
    if (pthread_mutex_lock(&fabric().mutex) == EOWNERDEAD) pthread_mutex_consistent(&fabric().mutex);
}

Lock::~Lock() { pthread_mutex_unlock(&fabric().mutex); }

int violation(int error, const char* what) {
    Conditions& seen = conditions();
    ++seen.violations;
    std::snprintf(seen.last_violation.data(), seen.last_violation.size(), "%s", what);
    if (!seen.tolerant) {
        std::fprintf(stderr, "model: FAILED: %s\n", what);
        std::abort();
    }
    return errno = error;
}

bool happens(unsigned percent) {
    std::uint64_t& state = fabric().random;
    state = state * 6364136223846793005ULL + 1442695040888963407ULL;
    return (state >> 33) % 100 < percent;
}

Adapter& adapter_of(unsigned opening) {
    const Opening& entry = fabric().openings.at(opening);
    return conditions().hosts.at(entry.host).adapters.at(entry.adapter);
}

Port& port_of(const Pair& pair) { return adapter_of(pair.opening).ports.at(pair.attributes.port_num - 1U); }

std::uint32_t number_of(const Pair& pair) {
    return first_queue_pair + static_cast<std::uint32_t>(&pair - fabric().pairs.data());
}

bool write_memory(unsigned opening, std::span<const ibv_sge> to, std::span<const std::byte> from) {
    return copy_across(::process_vm_writev, opening, to, {const_cast<std::byte*>(from.data()), from.size()});
}

bool read_memory(unsigned opening, const ibv_sge& from, std::span<std::byte> to) {
    return copy_across(::process_vm_readv, opening, {&from, 1}, {to.data(), to.size()});
}

void notify(unsigned opening, int pipe, Event event) {
    const pid_t pid = membership().pid_of(fabric().openings.at(opening).process);
    if (pid == 0) return;
    const std::string path = "/proc/" + std::to_string(pid) + "/fd/" + std::to_string(pipe);
    const int end = ::open(path.c_str(), O_RDWR | O_NONBLOCK | O_CLOEXEC);
    if (end < 0) return; // it is exiting
    require(::write(end, &event, sizeof event) > 0 || errno == EAGAIN, "model: write");
    ::close(end);
}

void raise_on_port(const Port& port, ibv_event_type type) {
    for (unsigned index = 0; index < fabric().openings.size(); ++index) {
        if (!fabric().openings[index].used) continue;
        for (std::uint32_t number = 1; const Port& candidate : adapter_of(index).ports) {
            if (&candidate == &port) notify(index, fabric().openings[index].event_pipe, {type, number});
            ++number;
        }
    }
}

void raise_on_pair(const Pair& pair, ibv_event_type type) {
    notify(pair.opening, fabric().openings.at(pair.opening).event_pipe,
           {type, number_of(pair) - first_queue_pair});
}

const Key* key_for(const Pair& pair, const ibv_sge& memory, unsigned access) {
    const Key& key = fabric().keys[memory.lkey % fabric().keys.size()];
    const bool valid = key.used && key.value == memory.lkey && key.opening == pair.opening &&
                       key.domain == pair.domain && (access & ~key.access) == 0 && memory.addr >= key.start &&
                       memory.addr + memory.length <= key.start + key.length;
    return valid ? &key : nullptr;
}

void complete(unsigned queue, const Completion& completion) {
    Completions& completions = fabric().completions.at(queue);
    if (completions.overrun) return;
    if (completions.pushed - completions.polled == completions.capacity) {
        completions.overrun = true;
        notify(completions.opening, fabric().openings.at(completions.opening).event_pipe,
               {IBV_EVENT_CQ_ERR, queue});
        violation(EOVERFLOW, "a completion queue has overrun");
        return;
    }
    completions.ring.at(completions.pushed % completions.capacity) = completion;
    ++completions.pushed;
    if (completions.armed) notify(completions.opening, completions.channel_pipe, {{}, queue});
    completions.armed = false;
}

void enter_error_state(Pair& pair) {
    pair.attributes.qp_state = IBV_QPS_ERR;
    while (pair.receives_taken != pair.receives_posted) {
        const Receive& receive = pair.receives.at(pair.receives_taken++ % pair.attributes.cap.max_recv_wr);
        complete(
            pair.receive_completions,
            {{.wr_id = receive.id, .status = IBV_WC_WR_FLUSH_ERR, .qp_num = number_of(pair)}, pair.life});
    }
}

Conditions& conditions() { return fabric().conditions; }

void rebuild(Profile profile) {
    const Lock lock;
    if (std::ranges::any_of(fabric().openings, &Opening::used)) violation(EBUSY, "a device was left open");
    build_hosts(conditions(), profile);
    fabric().random = 0;
    membership().host = 0;
}

void become(unsigned host) { membership().host = host; }

Port& port(unsigned host, unsigned number) {
    return conditions().hosts.at(host).adapters[0].ports.at(number - 1);
}

void raise(unsigned host, unsigned number, ibv_event_type event) {
    const Lock lock;
    raise_on_port(port(host, number), event);
}

void set_active(unsigned host, unsigned number, bool active) {
    const Lock lock;
    port(host, number).active = active;
    raise_on_port(port(host, number), active ? IBV_EVENT_PORT_ACTIVE : IBV_EVENT_PORT_ERR);
}

void fail_queue_pairs(unsigned host, ibv_qp_type type) {
    const Lock lock;
    for (Pair& pair : fabric().pairs) {
        if (!pair.used || pair.type != type || fabric().openings.at(pair.opening).host != host ||
            pair.attributes.qp_state == IBV_QPS_RESET)
            continue;
        enter_error_state(pair);
        raise_on_pair(pair, IBV_EVENT_QP_FATAL);
    }
}

} // namespace model
