// Small jobs whose output the scripts read: `ranks SCENARIO`.
#include <tern/tern.h>

#include <pthread.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <string_view>
#include <thread>
#include <vector>

namespace {

using namespace std::chrono_literals;
using std::this_thread::sleep_for;

// A rank declares itself blocked within the first, and a deadlock is reported well within the second.
constexpr auto declaring = 3s;
constexpr auto reporting = 6s;

constexpr std::size_t long_length = 1'100'000;

tern_endpoint_t* endpoint;
int rank;
int size;
std::array<char, long_length> outgoing;
std::array<char, long_length> incoming;

void check(tern_result_t result) {
    if (result != TERN_OK) tern_abort(endpoint, 1, tern_error_message());
}

int next() { return (rank + 1) % size; }
int previous() { return (rank + size - 1) % size; }

void send(int destination, std::uint64_t tag, std::size_t length = 8, std::uint64_t flags = 0) {
    check(tern_send(endpoint, outgoing.data(), length, destination, tag, flags));
}

tern_request_t* post(int source, std::uint64_t tag, std::size_t capacity = 8) {
    tern_request_t* request = nullptr;
    check(tern_irecv(endpoint, incoming.data(), capacity, source, tag, TERN_EXACT_TAG, nullptr, &request));
    return request;
}

void finish(tern_request_t* request) { check(tern_wait(endpoint, &request, nullptr)); }
void receive(int source, std::uint64_t tag, std::size_t capacity = 8) { finish(post(source, tag, capacity)); }

void finish_any(std::vector<tern_request_t*> requests) {
    std::size_t index = 0;
    check(tern_wait_any(endpoint, requests.size(), requests.data(), &index, nullptr));
}

void finish_all(std::vector<tern_request_t*> requests) {
    check(tern_wait_all(endpoint, requests.size(), requests.data(), nullptr));
}

// The script has seen what it waits for.
bool reported() { return access("reported", F_OK) == 0; }

// ---- Deadlocks ----

void receive_first() { receive(next(), 7); }

void send_first() {
    send(next(), 7, 1);
    receive(previous(), 7);
}

void send_to_self() { send(rank, 7, 8, TERN_SEND_SYNC); }

void partner_finalizes() {
    if (rank == 1) receive(0, 7);
}

void flood_first() {
    for (;;) send(next(), 7, 1000);
}

void near_misses() {
    if (rank == 0) {
        for (const std::uint64_t tag : {900, 8, 500}) send(1, tag, tag);
        receive(1, 1);
    } else {
        check(tern_probe(endpoint, 0, 7, TERN_EXACT_TAG, TERN_FOREVER, nullptr));
    }
}

void any_of_the_blocked() {
    if (rank == 0) return finish_any({post(1, 1), post(2, 2)});
    post(0, 3);
    std::size_t count = 0;
    check(tern_reap(endpoint, 1, TERN_FOREVER, nullptr, &count));
}

// Rank 0 computes. Rank 3 keeps sending to the pair until the report, and then waits for it.
void pair_among_others() {
    if (rank == 0) pause();
    if (rank == 1) finish_all({post(0, 1), post(2, 2)});
    if (rank == 2) receive(1, 3);
    while (!reported()) {
        send(2, 4);
        sleep_for(100ms);
    }
    receive(2, 5);
}

void every_thread() {
    const std::jthread other([] { receive(next(), 8); });
    receive(next(), 7);
}

void anyone_after_death(int victim) {
    if (rank == victim) raise(SIGKILL);
    receive(TERN_ANY_SOURCE, 7);
}

// ---- Waits that end ----

void any_with_one_away() {
    if (rank == 0) {
        finish_any({post(1, 1), post(2, 2)});
        send(1, 3);
    } else if (rank == 1) {
        receive(0, 3);
    } else {
        sleep_for(reporting);
        send(0, 2);
    }
}

void chain_behind_one_away() {
    if (rank == size - 1)
        sleep_for(reporting);
    else
        receive(next(), 7);
    if (rank != 0) send(previous(), 7);
}

void others_finalize() {
    if (rank == 1) sleep_for(reporting);
}

void taking_turns() {
    for (int away = 0; away < 2; ++away) {
        if (rank != away) {
            receive(away, 7);
        } else {
            sleep_for(declaring + 2s * away);
            send(next(), 7);
        }
    }
}

void round_trip() {
    if (rank == 0) send(1, 7);
    receive(next(), 7);
    if (rank == 1) send(0, 7);
}

// Rank 1 has declared that it waits for rank 0, and is stopped before it can take that back.
void stopped_with_mail() {
    pid_t stopped = getpid();
    if (rank == 1) {
        check(tern_send(endpoint, &stopped, sizeof stopped, 0, 1, 0));
    } else {
        check(tern_recv(endpoint, &stopped, sizeof stopped, 1, 1, TERN_EXACT_TAG, nullptr));
        sleep_for(declaring);
        kill(stopped, SIGSTOP);
        if (fork() == 0) {
            sleep_for(reporting + 1s);
            kill(stopped, SIGCONT);
            _exit(0);
        }
    }
    round_trip();
}

void stranger_sends() {
    tern_address_t address{};
    check(tern_get_address(endpoint, &address));
    if (fork() == 0) {
        sleep_for(reporting);
        int peer = 0;
        check(tern_open(nullptr, &endpoint));
        check(tern_add_peer(endpoint, &address, &peer));
        send(peer, 7, 8, TERN_SEND_SYNC);
        _exit(0);
    }
    receive(TERN_ANY_SOURCE, 7);
}

// ---- Traffic to count and to trace ----

// Each rank sends 12 short messages and a long one. Ten of them, at least, come before their receive.
void traffic() {
    pthread_setname_np(pthread_self(), "a\"b\\c\n\xff");
    std::vector<tern_request_t*> early{post(previous(), 100, long_length), post(previous(), 101)};
    for (std::uint64_t tag = 0; tag < 10; ++tag) send(next(), tag, 100 * tag);
    send(next(), 100, long_length);
    send(next(), 101, 8, TERN_SEND_SYNC);
    finish_all(early);
    for (std::uint64_t tag = 10; tag-- != 0;) receive(previous(), tag, 1000);
    send(rank, std::uint64_t{0xffffffff} << 32 | 102);
    receive(rank, std::uint64_t{0xffffffff} << 32 | 102);
}

void cancelled_then_sent() {
    if (rank == 0) {
        tern_request_t* request = nullptr;
        check(tern_isend(endpoint, outgoing.data(), long_length, 1, 1, 0, nullptr, &request));
        check(tern_cancel(endpoint, request));
        if (tern_wait(endpoint, &request, nullptr) != TERN_CANCELLED)
            tern_abort(endpoint, 1, "not cancelled");
        while (tern_isend(endpoint, outgoing.data(), 8, 1, 2, TERN_SEND_TRY, nullptr, nullptr) != TERN_OK)
            check(tern_progress(endpoint));
    } else {
        receive(0, 2);
    }
}

// A wildcard receive is open throughout finalize, and must stay empty.
void open_wildcard() {
    static std::array<char, 4096> buffer;
    tern_request_t* request = nullptr;
    check(tern_irecv(endpoint, buffer.data(), buffer.size(), TERN_ANY_SOURCE, 0, TERN_ANY_TAG, nullptr,
                     &request));
    std::atexit([] {
        if (buffer != decltype(buffer){}) _exit(1);
    });
}

// Rank 0 is away for most of its time, however long rank 1 takes to begin waiting.
void one_waits() {
    if (rank == 1) {
        tern_request_t* const request = post(0, 7);
        send(0, 1);
        return finish(request);
    }
    const auto start = std::chrono::steady_clock::now();
    check(tern_probe(endpoint, 1, 1, TERN_EXACT_TAG, TERN_FOREVER, nullptr));
    receive(1, 1);
    sleep_for(1500ms + 2 * (std::chrono::steady_clock::now() - start));
    send(1, 7);
}

void away_until_reported() {
    if (rank == 1) return receive(0, 7);
    while (!reported()) sleep_for(20ms);
    send(1, 7);
}

// The receiver takes the last message first.
void outrun_receiver() {
    constexpr std::uint64_t count = 200;
    std::vector<tern_request_t*> sends(count);
    for (std::uint64_t tag = 0; tag < count; ++tag) {
        if (rank == 0)
            check(tern_isend(endpoint, outgoing.data(), 1000, 1, tag, 0, nullptr, &sends[tag]));
        else
            receive(0, count - 1 - tag, 1000);
    }
    finish_all(sends);
}

void die(int victim) {
    if (rank == victim) raise(SIGKILL);
    tern_probe(endpoint, victim, 0, TERN_ANY_TAG, TERN_FOREVER, nullptr);
}

long resident_kib() {
    long pages = 0;
    std::FILE* const file = std::fopen("/proc/self/statm", "r");
    if (std::fscanf(file, "%*d %ld", &pages) != 1) tern_abort(endpoint, 1, "cannot read statm");
    std::fclose(file);
    return pages * getpagesize() / 1024;
}

void many_messages() {
    const auto exchange = [](int count) {
        for (; count != 0; --count) {
            send(rank, 7);
            receive(rank, 7);
        }
        return resident_kib();
    };
    const long before = exchange(5'000);
    if (exchange(50'000) - before > 1024) tern_abort(endpoint, 1, "memory grows with the messages");
}

#define SCENARIO(name) {#name, name}
const std::map<std::string_view, void (*)()> scenarios{
    SCENARIO(receive_first),
    SCENARIO(send_first),
    SCENARIO(send_to_self),
    SCENARIO(partner_finalizes),
    SCENARIO(flood_first),
    SCENARIO(near_misses),
    SCENARIO(any_of_the_blocked),
    SCENARIO(pair_among_others),
    SCENARIO(every_thread),
    {"anyone_after_first_died", [] { anyone_after_death(0); }},
    {"anyone_after_last_died", [] { anyone_after_death(size - 1); }},
    SCENARIO(any_with_one_away),
    SCENARIO(chain_behind_one_away),
    SCENARIO(others_finalize),
    SCENARIO(taking_turns),
    SCENARIO(round_trip),
    SCENARIO(stopped_with_mail),
    SCENARIO(stranger_sends),
    SCENARIO(traffic),
    SCENARIO(cancelled_then_sent),
    SCENARIO(open_wildcard),
    SCENARIO(one_waits),
    SCENARIO(away_until_reported),
    SCENARIO(outrun_receiver),
    {"first_dies", [] { die(0); }},
    {"last_dies", [] { die(size - 1); }},
    SCENARIO(many_messages),
};

} // namespace

int main(int count, char** arguments) {
    if (count != 2 || !scenarios.contains(arguments[1])) tern_abort(nullptr, 2, "usage: ranks SCENARIO");
    check(tern_init(nullptr, &endpoint));
    rank = tern_rank(endpoint);
    size = tern_size(endpoint);
    scenarios.at(arguments[1])();
    check(tern_finalize(endpoint));
    std::fprintf(stderr, "ok rank %d\n", rank);
}
