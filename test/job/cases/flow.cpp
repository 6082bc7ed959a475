// Senders that outrun their receiver are held back, and never deadlocked or starved.
#include "../transfer.hpp"

#include <malloc.h>

#include <deque>

namespace tern::test {
namespace {

// Every rank floods one that never sends, in all modes.
void flood(Job& job) {
    const std::size_t each = job.amount(2000, 150);
    const std::size_t long_length = job.long_length();
    const auto message = [&](std::uint64_t number) {
        return Message{number % 128 == 5 ? long_length : scramble(number) % 2000, number};
    };
    if (job.rank == 0) {
        for (std::uint64_t number = 0; number < each; ++number)
            for (int sender = 1; sender < job.size; ++sender) receive(job, sender, message(number));
        return;
    }
    std::deque<Send> open;
    for (std::uint64_t number = 0; number < each; ++number) {
        open.emplace_back(job, 0, message(number), number % 10 == 0 ? TERN_SEND_SYNC : 0);
        if (open.size() < 256) continue;
        open.front().finish();
        open.pop_front();
    }
    for (Send& outgoing : open) outgoing.finish();
}

void take_last_first(const Job& job, std::size_t count) {
    std::uint64_t value = 0;
    CHECK_OK(tern_recv(job.endpoint, &value, sizeof value, job.last(), 1, TERN_EXACT_TAG, nullptr));
    CHECK_THAT(value, ==, scramble(count - 1));
    // All at once, since a message that was held back costs a round trip.
    std::vector<std::uint64_t> values(count - 1);
    std::vector<tern_request_t*> requests(count - 1);
    for (std::size_t number = 0; number < values.size(); ++number)
        CHECK_OK(tern_irecv(job.endpoint, &values[number], sizeof value, job.last(), 0, TERN_EXACT_TAG,
                            nullptr, &requests[number]));
    CHECK_OK(tern_wait_all(job.endpoint, requests.size(), requests.data(), nullptr));
    for (std::size_t number = 0; number < values.size(); ++number)
        CHECK_THAT(values[number], ==, scramble(number));
}

// More open sends than any credit, window or 16-bit counter allows, and the last is wanted first.
void last_first(Job& job) {
    const std::size_t count = job.amount(100'000, 2000);
    if (job.rank == job.last()) {
        std::vector<std::uint64_t> values(count);
        std::vector<tern_request_t*> requests(count);
        for (std::size_t number = 0; number < count; ++number) {
            values[number] = scramble(number);
            CHECK_OK(tern_isend(job.endpoint, &values[number], 8, 0, number + 1 == count ? 1 : 0, 0, nullptr,
                                &requests[number]));
        }
        if (job.size == 1) take_last_first(job, count);
        CHECK_OK(tern_wait_all(job.endpoint, count, requests.data(), nullptr));
    } else if (job.rank == 0) {
        take_last_first(job, count);
    }
}

// Sends until one send has been held back for a while, which is left open, and says how many were started.
std::size_t send_until_held_back(const Job& job, std::size_t length, std::size_t limit,
                                 std::deque<Send>& held) {
    for (std::uint64_t number = 0; number < limit; ++number) {
        Send& outgoing = held.emplace_back(job, 0, Message{length, number});
        const tern_result_t result = tern_wait_for(job.endpoint, &outgoing.request, timeout(300ms), nullptr);
        if (result == TERN_PENDING) return number + 1;
        CHECK_OK(result);
        held.pop_back();
    }
    fail("%zu unexpected messages of %zu bytes were all let through", limit, length);
}

std::size_t allocated_bytes() {
    const struct mallinfo2 heap = mallinfo2();
    return heap.uordblks + heap.hblkhd;
}

// Rank 0 waits for another tag while the others send without end.
void fill_unexpected(const Job& job, std::size_t length) {
    const std::size_t cap = size_option(job.endpoint, "unexpected_max");
    const std::size_t before = allocated_bytes();
    job.barrier();
    std::deque<Send> held;
    const std::size_t started = job.rank == 0 ? 0 : send_until_held_back(job, length, 10'000'000, held);
    const std::vector<std::size_t> counts = job.gather(started);
    if (job.rank != 0) return held.front().finish();

    std::size_t admitted = 0;
    for (const std::size_t count : std::span(counts).subspan(1)) admitted += (count - 1) * length;
    CHECK_THAT(admitted, <=, cap);
    // Bookkeeping counts too, or short messages would take many times the cap.
    CHECK_THAT(allocated_bytes(), <=, before + cap + cap / 2 + 4 * mib);
    for (int sender = 1; sender < job.size; ++sender)
        for (std::uint64_t number = 0; number < counts[static_cast<std::size_t>(sender)]; ++number)
            receive(job, sender, {length, number});
}

void bounded_memory(Job& job) {
    for (const std::size_t length : {std::size_t{8}, 16 * kib}) fill_unexpected(job, length);
}

// One rank takes all the memory for unexpected messages; the others' messages must still get through.
void no_starvation(Job& job) {
    const bool hog = job.rank == job.last();
    std::deque<Send> held;
    const std::size_t hoarded = job.sum(hog ? send_until_held_back(job, 4 * kib, 1'000'000, held) : 0);
    for (std::uint64_t number = 0; number < 300; ++number) {
        const Message message{number * 20, number, 1};
        if (job.rank != 0) send(job, 0, message);
        for (int sender = 1; job.rank == 0 && sender < job.size; ++sender) receive(job, sender, message);
    }
    if (hog) held.front().finish();
    for (std::uint64_t number = 0; job.rank == 0 && number < hoarded; ++number)
        receive(job, job.last(), {4 * kib, number});
}

// Every rank sends 4 MiB to rank 0 at once. Most datagrams must be useful ones.
void incast(Job& job) {
    const Message message{4 * mib};
    std::vector<Receive> receives;
    for (int sender = 1; job.rank == 0 && sender < job.size; ++sender)
        receives.emplace_back(job, sender, message.length);
    job.barrier();
    if (job.rank != 0) send(job, 0, message);
    int sender = 0;
    for (Receive& incoming : receives) incoming.finish(++sender, message);
    job.barrier();
    const std::uint64_t sent = job.sum(job.rank == 0 ? 0 : counter(job.endpoint, "packets_sent"));
    CHECK_THAT(job.sum(counter(job.endpoint, "packets_resent")), <=, sent / 3);
}

const Cases cases{
    {"flood", Case::standard, flood},
    {"last_first", Case::standard, last_first},
    {"bounded_memory", Case::by_name, bounded_memory},
    {"no_starvation", Case::by_name, no_starvation},
    {"incast", Case::by_name, incast},
};

} // namespace
} // namespace tern::test
