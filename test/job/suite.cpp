// The whole-job test program: every rank runs the chosen cases, in order, on one endpoint.
#include "job.hpp"

#include <getopt.h>
#include <unistd.h>

#include <cstdio>

namespace tern::test {
namespace {

constexpr const char* usage = R"(Usage: LAUNCHER -n N suite [OPTION]... [CASE]...
Runs the named cases, or else all the standard ones. Rank 0 prints "ok CASE" for each.

  --list               name the cases
  --quick              a sample of each case's work, for slow hosts
  --count N            how many messages or rounds, for the cases that repeat
  --deadline SECONDS   for each case (120)
  --transport A[,B]    fail unless A carried all messages within a host, and B (or A) all others;
                       the default comes from EXPECTED_TRANSPORT
  --expect COUNTER     fail unless this counter rose on some rank
  --expect-no COUNTER  fail if it did
)";

struct Plan {
    Job job;
    std::vector<Case> cases;
    unsigned deadline = 120;
    std::string transports;
    std::vector<const char*> risen_counters;
    std::vector<const char*> zero_counters;
};

[[noreturn]] void list_cases() {
    for (const Case& entry : all_cases())
        std::printf("%s%s\n", entry.name, entry.choice == Case::standard ? " (standard)" : "");
    std::fflush(stdout);
    _exit(0);
}

Plan read_arguments(int count, char** arguments) {
    static constexpr std::array<::option, 8> options{{{"list", no_argument, nullptr, 'l'},
                                                      {"quick", no_argument, nullptr, 'q'},
                                                      {"count", required_argument, nullptr, 'c'},
                                                      {"deadline", required_argument, nullptr, 'd'},
                                                      {"transport", required_argument, nullptr, 't'},
                                                      {"expect", required_argument, nullptr, 'e'},
                                                      {"expect-no", required_argument, nullptr, 'n'}}};
    Plan plan;
    if (const char* expected = std::getenv("EXPECTED_TRANSPORT")) plan.transports = expected;
    for (int letter = 0; (letter = getopt_long(count, arguments, "", options.data(), nullptr)) != -1;) {
        switch (letter) {
        case 'l': list_cases();
        case 'q': plan.job.quick = true; break;
        case 'c': plan.job.count = std::stoul(optarg); break;
        case 'd': plan.deadline = static_cast<unsigned>(std::stoul(optarg)); break;
        case 't': plan.transports = optarg; break;
        case 'e': plan.risen_counters.push_back(optarg); break;
        case 'n': plan.zero_counters.push_back(optarg); break;
        default: std::fputs(usage, stderr); _exit(2);
        }
    }
    for (const std::string_view name : std::span(arguments + optind, arguments + count)) {
        const auto found = std::ranges::find(all_cases(), name, &Case::name);
        if (found == all_cases().end()) fail("there is no case named %s; try --list", name.data());
        plan.cases.push_back(*found);
    }
    if (plan.cases.empty())
        for (const Case& entry : all_cases())
            if (entry.choice == Case::standard) plan.cases.push_back(entry);
    return plan;
}

void announce(const Job& job, const char* name) {
    if (job.rank != 0) return;
    std::printf("ok %s\n", name);
    std::fflush(stdout);
}

void run(Job& job, const Case& entry) {
    entry.run(job);
    job.barrier();
    CHECK(tern_iprobe(job.endpoint, TERN_ANY_SOURCE, 0, any_test_tag, nullptr) != TERN_OK);
    job.barrier();
    announce(job, entry.name);
}

// What Tern says that it chose, and what it counted, must both agree with what the hosts' names imply.
void verify_transports(const Job& job, const std::string& transports) {
    const std::size_t comma = transports.find(',');
    const std::string near = transports.substr(0, comma);
    const std::string far = comma == std::string::npos ? near : transports.substr(comma + 1);
    std::array<char, 64> host{};
    gethostname(host.data(), host.size() - 1);
    const auto hosts = job.gather(host);

    std::vector<std::string> used;
    for (int peer = 0; peer < job.size; ++peer) {
        if (peer == job.rank) continue;
        tern_peer_info_t info{};
        CHECK_OK(tern_get_peer_info(job.endpoint, peer, &info));
        const std::string& expected = hosts[static_cast<std::size_t>(peer)] == host ? near : far;
        if (info.transport != expected)
            fail("rank %d is reached over %s, not %s", peer, info.transport, expected.c_str());
        used.push_back(expected);
    }
    CHECK_THAT(job.pass(1), ==, 1); // so that neighbours have talked, whatever the cases did
    for (const std::string name : {"shm", "verbs", "udp"}) {
        const std::uint64_t sent = job.sum(counter(job.endpoint, name + "_messages_sent"));
        const bool wanted = job.sum(static_cast<std::uint64_t>(std::ranges::count(used, name))) != 0;
        if ((sent != 0) != wanted) fail("%s messages went over %s", wanted ? "no" : "some", name.c_str());
    }
}

void verify_counters(const Plan& plan) {
    const Job& job = plan.job;
    for (const char* name : plan.risen_counters)
        if (job.sum(counter(job.endpoint, name)) == 0) fail("%s is zero on every rank", name);
    for (const char* name : plan.zero_counters)
        if (counter(job.endpoint, name) != 0) fail("%s is not zero", name);
}

void carry_out(Plan plan) {
    Job& job = plan.job;
    start_case(-1, "init", plan.deadline);
    for (const Case& entry : plan.cases)
        if (entry.before_init != nullptr) entry.before_init();
    CHECK_OK(tern_init(nullptr, &job.endpoint));
    job.rank = tern_rank(job.endpoint);
    job.size = tern_size(job.endpoint);

    for (const Case& entry : plan.cases) {
        start_case(job.rank, entry.name, plan.deadline);
        run(job, entry);
    }

    start_case(job.rank, "finalize", plan.deadline);
    if (!plan.transports.empty() && job.size > 1) verify_transports(job, plan.transports);
    verify_counters(plan);
    for (const Case& entry : plan.cases)
        if (entry.before_finalize != nullptr) entry.before_finalize(job);
    CHECK_OK(tern_finalize(job.endpoint));
    for (const Case& entry : plan.cases)
        if (entry.after_finalize != nullptr) entry.after_finalize();
    announce(job, "finalize");
}

} // namespace
} // namespace tern::test

int main(int count, char** arguments) {
    try {
        tern::test::carry_out(tern::test::read_arguments(count, arguments));
    } catch (const std::exception& error) {
        tern::test::fail("%s", error.what());
    }
}
