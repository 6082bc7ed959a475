#include "boot/job.hpp"

#include "base/host_name.hpp"
#include "base/log.hpp"
#include "boot/launcher.hpp"
#include "boot/pmix.hpp"

#include <sched.h>
#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <cstring>
#include <span>

namespace tern::boot {
namespace {

void on_launcher_lost(std::size_t, pmix_status_t, const pmix_proc_t*, pmix_info_t[], std::size_t,
                      pmix_info_t[], std::size_t, pmix_event_notification_cbfunc_fn_t, void*) {
    Log::report("tern: the launcher is gone, so this rank ends too\n");
    _exit(EXIT_FAILURE);
}

// PMIx caches what it has fetched, so each exchange in a process's life has a key of its own.
std::string next_exchange_key() {
    static std::atomic<unsigned> exchanges;
    return fmt::format("tern.address.{}", exchanges++);
}

void put(const std::string& key, Bytes bytes) {
    pmix_value_t value{.type = PMIX_BYTE_OBJECT};
    value.data.bo = {const_cast<char*>(reinterpret_cast<const char*>(bytes.data())), bytes.size()};
    require(PMIx_Put(PMIX_GLOBAL, key.c_str(), &value), "publish this rank's address");
}

void publish(const std::string& key, std::span<Address> addresses) {
    put(key, std::as_bytes(addresses));
    require(PMIx_Commit(), "publish this rank's address");
}

// Returns with all that was published at hand. If a rank was lost, fetching its address tells which.
void fence() {
    Attributes collect;
    collect.add(PMIX_COLLECT_DATA, true);
    const pmix_status_t status = PMIx_Fence(nullptr, 0, collect.data(), collect.size());
    if (status != PMIX_ERR_PARTIAL_SUCCESS) require(status, "gather every rank's address");
}

} // namespace

struct Job::State {
    bool launched = launcher_serves_pmix();
    int exceptions = std::uncaught_exceptions();
    pmix_proc_t self{};
    int size = 1;
    int local_size = 1;
    std::string postscript_key;

    [[nodiscard]] bool on_one_host() const { return local_size == size; }

    // Null if there is no such value of that type.
    [[nodiscard]] Value get(pmix_rank_t rank, const char* key, pmix_data_type_t type,
                            const char* directive = nullptr) const {
        Attributes directives;
        if (directive != nullptr) directives.add(directive, true);
        pmix_proc_t owner = self;
        owner.rank = rank;
        pmix_value_t* found = nullptr;
        const pmix_status_t status = PMIx_Get(&owner, key, directives.data(), directives.size(), &found);
        Value value(found);
        return status == PMIX_SUCCESS && value && value->type == type ? std::move(value) : nullptr;
    }

    [[nodiscard]] bool fetch(int rank, const std::string& key, std::span<Address> addresses) const {
        const Value value =
            get(rank, key.c_str(), PMIX_BYTE_OBJECT, on_one_host() ? PMIX_IMMEDIATE : nullptr);
        if (!value || value->data.bo.size != addresses.size_bytes()) return false;
        std::memcpy(addresses.data(), value->data.bo.bytes, addresses.size_bytes());
        return true;
    }

    [[nodiscard]] int job_count(const char* key) const {
        const Value value = get(PMIX_RANK_WILDCARD, key, PMIX_UINT32);
        if (!value) fail(TERN_ERR_LAUNCH, "the launcher's PMIx server does not give {}", key);
        return static_cast<int>(value->data.uint32);
    }
};

Job::Job() : state_(std::make_unique<State>()) {
    if (!state_->launched) return;
    state_->self = connect_to_launcher();
    pmix_status_t lost = PMIX_ERR_LOST_CONNECTION;
    const pmix_status_t handler =
        PMIx_Register_event_handler(&lost, 1, nullptr, 0, on_launcher_lost, nullptr, nullptr);
    if (handler < 0) require(handler, "watch the launcher");
    state_->size = state_->job_count(PMIX_JOB_SIZE);
    state_->local_size = state_->job_count(PMIX_LOCAL_SIZE);
}

Job::~Job() {
    if (state_->launched && std::uncaught_exceptions() == state_->exceptions) PMIx_Finalize(nullptr, 0);
}

int Job::rank() const { return static_cast<int>(state_->self.rank); }
int Job::size() const { return state_->size; }
int Job::local_size() const { return state_->local_size; }
std::size_t Job::threads() const { return state_->launched ? 1 : 0; }

std::string Job::host_of(int rank) const {
    if (state_->on_one_host()) return host_name();
    const Value name = state_->get(rank, PMIX_HOSTNAME, PMIX_STRING, PMIX_OPTIONAL);
    return name && name->data.string != nullptr ? name->data.string : "unknown";
}

void Job::take_seat() const {
    const long processors = sysconf(_SC_NPROCESSORS_ONLN);
    cpu_set_t allowed;
    if (local_size() <= processors || sched_getaffinity(0, sizeof allowed, &allowed) != 0 ||
        CPU_COUNT(&allowed) != processors)
        return;
    const Value local_rank = state_->get(state_->self.rank, PMIX_LOCAL_RANK, PMIX_UINT16, PMIX_OPTIONAL);
    if (!local_rank) return;
    cpu_set_t seat{};
    CPU_SET(local_rank->data.uint16 * processors / local_size(), &seat);
    sched_setaffinity(0, sizeof seat, &seat);
    sched_setaffinity(0, sizeof allowed, &allowed);
}

std::vector<Address> Job::exchange(const Address& own, Bytes postscript) {
    std::vector<Address> addresses(size(), own);
    if (size() == 1) return addresses;
    const std::span<Address> all(addresses);
    const auto fetch = [&](int peer, const std::string& key, std::span<Address> part) {
        if (!state_->fetch(peer, key, part))
            fail(TERN_ERR_LAUNCH, "rank {} on host {} published no address: it failed, or does not use Tern",
                 peer, host_of(peer));
    };

    const std::string key = next_exchange_key();
    state_->postscript_key = key + ".more";
    if (!postscript.empty()) put(state_->postscript_key, postscript);
    publish(key, all.first(1));
    fence();
    // Each fetch may be a round trip to the server. On one host, where another fence costs little, rank 0
    // fetches for everyone.
    const bool relayed = state_->on_one_host() && size() > 4;
    if (!relayed || rank() == 0)
        for (int peer = 0; peer < size(); ++peer)
            if (peer != rank()) fetch(peer, key, all.subspan(peer, 1));
    if (relayed) {
        if (rank() == 0) publish(key + ".all", all);
        fence();
        if (rank() != 0) fetch(0, key + ".all", all);
    }
    return addresses;
}

std::vector<std::byte> Job::postscript_of(int rank) const {
    if (size() == 1 || rank >= size()) return {};
    const Value value = state_->get(rank, state_->postscript_key.c_str(), PMIX_BYTE_OBJECT, PMIX_IMMEDIATE);
    if (!value) return {};
    const Bytes bytes = std::as_bytes(std::span(value->data.bo.bytes, value->data.bo.size));
    return {bytes.begin(), bytes.end()};
}

void Job::start_fence(std::function<void()> done) {
    if (size() == 1) return done();
    using Done = std::function<void()>;
    // A fence that has lost a member ends with an error, which is as final as success.
    const pmix_op_cbfunc_t finish = [](pmix_status_t, void* waiting) {
        (*std::unique_ptr<Done>(static_cast<Done*>(waiting)))();
    };
    auto* const waiting = new Done(std::move(done));
    const pmix_status_t status = PMIx_Fence_nb(nullptr, 0, nullptr, 0, finish, waiting);
    if (status != PMIX_SUCCESS) finish(status, waiting);
}

void Job::abort(int exit_status, const char* reason) {
    std::fflush(stdout); // not every stream: another thread may hold stdin's lock for ever
    // A status has eight bits, and a failure must not wrap round to success.
    if (exit_status != 0 && exit_status % 256 == 0) exit_status = EXIT_FAILURE;
    if (reason == nullptr) reason = "";
    // Not every launcher shows the reason.
    if (*reason != '\0') Log::report(fmt::format("tern: rank {} aborts the job: {}\n", rank(), reason));
    if (state_->launched) PMIx_Abort(exit_status, reason, nullptr, 0);
    _exit(exit_status);
}

} // namespace tern::boot
