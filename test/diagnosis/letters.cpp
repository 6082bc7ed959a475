// Ranks that diagnose each other in one thread, by a clock that the test moves.
#include "endpoint/diagnosis/diagnosis.hpp"

#include "endpoint/diagnosis/courier.hpp"
#include "endpoint/diagnosis/trace_file.hpp"
#include "protocol/cluster.hpp"

#include <sys/mman.h>
#include <sys/resource.h>

#include <csignal>
#include <filesystem>
#include <random>

namespace tern::diagnosis {
namespace {

using namespace cluster;

class StandardError {
public:
    StandardError() { dup2(file_.get(), STDERR_FILENO); }
    ~StandardError() { dup2(original_.get(), STDERR_FILENO); }

    [[nodiscard]] std::string text() const {
        std::string text(static_cast<std::size_t>(lseek(file_.get(), 0, SEEK_CUR)), '\0');
        CHECK_EQ(pread(file_.get(), text.data(), text.size(), 0), text.size());
        return text;
    }

private:
    Descriptor original_{dup(STDERR_FILENO)};
    Descriptor file_{memfd_create("stderr", 0)};
};

// A thread in a wait for one receive.
struct Wait {
    Wait(Request& receive, Time now) : request(receive), waiter(Condition(*this), purpose, now, never) {}
    bool operator()() const { return request.complete(); }

    Request& request;
    tern_request* handle = &request;
    Purpose purpose{Purpose::Kind::all_requests, {&handle, 1}};
    Waiter waiter;
};

struct Rank {
    Rank(Node& own, std::size_t job_size) : node(own), diagnosis(own.context, own.protocol, job_size, 0) {
        own.context.settings.log = LogLevel::error;
    }

    Node& node;
    Diagnosis diagnosis;
    std::unique_ptr<Wait> wait;
    WaiterList waiters;
    bool stopped = false;
};

struct Job {
    explicit Job(std::size_t size) : nodes(size) {
        for (std::size_t rank = 0; rank < size; ++rank) ranks.emplace_back(nodes[rank], size);
    }

    void receive(std::uint32_t rank, std::uint32_t source) {
        Rank& waiting = ranks[rank];
        waiting.waiters.clear();
        waiting.wait = std::make_unique<Wait>(nodes[rank].post(source, {}), now);
        waiting.waiters.push_back(waiting.wait->waiter);
    }

    void pass(Duration time) {
        for (const Time end = now + time; now < end; now += 250ms) {
            for (Rank& rank : ranks)
                if (!rank.stopped) rank.diagnosis.look(now, rank.waiters);
            for (int round = 0; round < 12; ++round)
                for (Rank& rank : ranks)
                    if (!rank.stopped) rank.node.poll();
        }
    }

    void inject(std::uint32_t data, Bytes payload = {}, std::uint64_t round = 0) {
        static_cast<RecordSink&>(nodes[0].protocol)
            .receive(PeerId{1}, RecordHeader::make(RecordKind::diagnosis, payload.size(), data, round),
                     payload);
    }

    StandardError output;
    Cluster nodes;
    std::deque<Rank> ranks;
    Time now = Clock::now();
};

TEST(a_long_wait_costs_two_records_and_a_short_one_none) {
    Job job(12);
    for (std::uint32_t rank = 1; rank < 12; ++rank) job.receive(rank, rank % 2 == 0 ? rank - 1 : -1U);
    job.pass(1500ms);
    CHECK_EQ(job.ranks[0].diagnosis.records(), 0);
    job.pass(60s);
    CHECK_EQ(job.ranks[0].diagnosis.records(), 11);
    for (Rank& rank : job.ranks) rank.waiters.clear();
    job.pass(10s);
    CHECK_EQ(job.ranks[0].diagnosis.records(), 22);
    for (std::uint32_t rank = 1; rank < 12; ++rank) CHECK_EQ(job.ranks[rank].diagnosis.records(), 0);
    CHECK_EQ(job.nodes[0].protocol.activity(), 0);
    CHECK_EQ(job.output.text(), "");
}

TEST(blocked_ranks_take_no_share_of_the_collectors_credit) {
    const auto window_beside = [](std::uint32_t blocked) {
        Job job(12);
        for (std::uint32_t rank = 2; rank < 2 + blocked; ++rank) job.receive(rank, 1);
        job.pass(5s);
        std::vector<std::byte> buffer(128 * KiB);
        for (int message = 0; message < 400; ++message) {
            job.nodes[0].post(1, buffer);
            job.nodes[1].send(0, buffer);
            job.nodes.settle();
        }
        return job.nodes[0].protocol.peer(PeerId{1}).account.window;
    };
    CHECK_EQ(window_beside(10), window_beside(0));
}

TEST(a_declaration_that_is_out_of_date_makes_no_deadlock) {
    Job job(3);
    job.receive(1, 2);
    job.nodes[2].send(1, {}, 9);
    job.pass(5s);
    job.ranks[1].stopped = true;
    job.nodes[2].send(1, {});
    job.receive(2, 1);
    job.pass(20s);
    CHECK_EQ(job.ranks[2].diagnosis.records(), 1);
    job.ranks[1].stopped = false;
    job.pass(20s);
    CHECK_EQ(job.output.text(), "");
}

TEST(a_stopped_rank_delays_only_its_own_deadlock) {
    Job job(5);
    job.receive(3, 4);
    job.pass(5s);
    job.ranks[3].stopped = true;
    job.receive(4, 3);
    job.receive(1, 2);
    job.receive(2, 1);
    job.pass(8s);
    const std::string first = job.output.text();
    CHECK(first.starts_with("deadlock: 2 of 5 ranks can never go on: 1 -> 2 -> 1\n"));
    job.pass(60s);
    CHECK_EQ(job.output.text(), first);

    job.ranks[3].stopped = false;
    job.pass(8s);
    CHECK_CONTAINS(job.output.text().substr(first.size()), "3 -> 4 -> 3");
}

TEST(a_letter_of_any_length_arrives_whole) {
    Cluster nodes(2);
    std::vector<std::byte> received;
    const auto read = [&](PeerId rank, const Letter& letter) {
        received.assign(letter.body.begin(), letter.body.end());
        return rank == PeerId{1} && letter.topic == Topic::answer && letter.round == 5;
    };
    Courier receiver(nodes[0].protocol, 2, read);
    nodes[0].protocol.diagnosis_sink = std::bind_front(&Courier::receive, &receiver);
    for (const std::size_t length : {1UL, 0UL, 95UL, 96UL, 97UL, 192UL, longest_letter}) {
        const std::vector<std::byte> body = pattern(length, length);
        Courier(nodes[1].protocol, 2, {}).send(PeerId{0}, {Topic::answer, 5, body});
        nodes.settle();
        CHECK(received == body);
    }
    CHECK_EQ(nodes[0].context.stats.records_malformed, 0);
}

TEST(malformed_letters_are_counted_and_print_nothing) {
    Job job(3);
    const std::vector<std::byte> filler(guaranteed_payload + 1, std::byte{'a'});
    std::uint64_t count = 0;
    const auto refused = [&](Topic topic, Bytes payload) {
        job.inject(static_cast<std::uint32_t>(topic), payload);
        return job.nodes[0].context.stats.records_malformed == ++count;
    };
    CHECK(refused(Topic{6}, {}));
    CHECK(refused(Topic::blocked, bytes_of(0x80000003U)));
    CHECK(refused(Topic::blocked, bytes_of(1U)));
    CHECK(refused(Topic::blocked, Bytes(filler).first(3)));
    CHECK(refused(Topic::moved, Bytes(filler).first(1)));
    CHECK(refused(Topic::question, Bytes(filler).first(5)));
    CHECK(refused(Topic::answer, bytes_of('\x1b')));
    CHECK(refused(Topic::answer, filler));
    CHECK(refused(Topic::tally, Bytes(filler).first(8)));

    const Bytes whole_record = Bytes(filler).first(guaranteed_payload);
    for (std::size_t record = 0; record < longest_letter / guaranteed_payload; ++record)
        job.inject(0x100 | static_cast<std::uint32_t>(Topic::answer), whole_record);
    CHECK(refused(Topic::answer, whole_record));

    job.pass(10s);
    job.ranks[0].diagnosis.publish();
    CHECK_EQ(job.output.text(), "");
}

TEST(random_letters_do_not_hide_a_deadlock_between_other_ranks) {
    Job job(4);
    std::mt19937 random(3);
    for (int record = 0; record < 5'000; ++record) {
        std::vector<std::uint32_t> words(random() % 4);
        for (std::uint32_t& word : words) word = (random() % 5) | (random() & 0x80000000);
        job.inject((random() % 7) | (random() & 0x100), std::as_bytes(std::span(words)), random() % 3);
        if (record % 50 == 0) job.pass(250ms);
    }
    job.receive(2, 3);
    job.receive(3, 2);
    job.pass(10s);
    CHECK_CONTAINS(job.output.text(), "2 -> 3 -> 2");
}

TEST(an_endpoint_outside_a_job_reports_stalls_and_sums_up_alone) {
    const StandardError output;
    tern_endpoint_t* endpoint = nullptr;
    const std::array<const char*, 4> options{"TERN_STATS=1", "TERN_STALL_REPORT=10ms", "TERN_TRANSPORTS=shm"};
    CHECK_EQ(tern_open(options.data(), &endpoint), TERN_OK);
    for (int attempt = 0; attempt < 20 && output.text().empty(); ++attempt)
        CHECK_EQ(
            tern_probe(endpoint, TERN_ANY_SOURCE, 5UL << 32, ~0UL << 32, Duration(400ms).count(), nullptr),
            TERN_PENDING);
    CHECK_EQ(tern_close(endpoint), TERN_OK);
    CHECK_CONTAINS(output.text(),
                   "still waits to probe a message from any rank with any tag (context 0x5)\n");
    CHECK_CONTAINS(output.text(), "tern: summary of an endpoint of process");
}

TEST(a_trace_that_runs_out_of_room_costs_one_warning) {
    const StandardError output;
    const LogLevel level = LogLevel::warn;
    const Log log(level);
    const std::string path =
        std::filesystem::temp_directory_path() / fmt::format("tern-trace-{}.json", getpid());
    TraceFile file(path, log);
    std::filesystem::remove(path);

    rlimit usual{};
    getrlimit(RLIMIT_FSIZE, &usual);
    const rlimit tight{300 * KiB, usual.rlim_max};
    std::signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &tight);
    for (int event = 0; event < 100'000; ++event) file.add(R"("ph":"M")");
    const bool whole = file.close();
    setrlimit(RLIMIT_FSIZE, &usual);

    CHECK(!whole);
    CHECK_EQ(output.text(),
             fmt::format("tern: warning: the trace ends here: cannot write {}: File too large\n", path));
}

} // namespace
} // namespace tern::diagnosis
