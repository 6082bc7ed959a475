// Every byte arrives, at any length and alignment, and no other byte is written.
#include "../transfer.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <deque>

namespace tern::test {
namespace {

struct Shape {
    std::size_t length;
    std::size_t send_offset = 0;
    std::size_t receive_offset = 0;
};

void exchange(const Job& job, const std::vector<Shape>& shapes, Posted posted) {
    std::vector<Send> sends;
    std::vector<Receive> receives;
    arrange(
        job, posted,
        [&] {
            for (const Shape& shape : shapes)
                sends.emplace_back(job, job.next(), Message{shape.length, sends.size()}, 0,
                                   shape.send_offset);
        },
        [&] {
            for (const Shape& shape : shapes)
                receives.emplace_back(job, job.previous(), shape.length + shape.length % 3, 0, TERN_EXACT_TAG,
                                      shape.receive_offset);
        });
    for (Send& outgoing : sends) outgoing.finish();
    for (std::size_t number = 0; number < shapes.size(); ++number)
        receives[number].finish(job.previous(), {shapes[number].length, number});
}

std::vector<std::size_t> either_side_of(const std::vector<std::size_t>& edges) {
    std::vector<std::size_t> lengths;
    for (const std::size_t edge : edges) {
        if (edge > 0) lengths.push_back(edge - 1);
        lengths.insert(lengths.end(), {edge, edge + 1});
    }
    return lengths;
}

void sizes(Job& job) {
    std::vector<Shape> shapes;
    // Every length up to a small MTU, and every one that ends near the end of a larger datagram.
    for (std::size_t length = 0; length < (job.quick ? 130 : 1600); ++length) shapes.push_back({length});
    if (!job.quick)
        for (const std::size_t mtu : {4096U, 9000U})
            for (std::size_t length = mtu - 150; length < mtu; ++length) shapes.push_back({length});

    std::vector<std::size_t> edges = job.thresholds();
    edges.push_back(std::min(size_option(job.endpoint, "rndv_window"), job.quick ? 256 * kib : 4 * mib));
    for (std::size_t power = 256; power <= (job.quick ? 32 * kib : 2 * mib); power *= 2)
        edges.push_back(power);
    for (const std::size_t length : either_side_of(edges)) shapes.push_back({length});
    shapes.push_back({job.quick ? mib + 4099 : 9 * mib + 3});

    for (const Posted posted : {Posted::early, Posted::late}) exchange(job, shapes, posted);
}

void alignment(Job& job) {
    std::vector<Shape> shapes;
    const std::vector<std::size_t> lengths = either_side_of(job.thresholds());
    for (std::size_t offset = 0; offset < 64; offset += job.quick ? 21 : 1) {
        for (const std::size_t length : {1U, 7U, 17U, 63U, 255U, 1023U, 8191U})
            for (const std::size_t other : {std::size_t{0}, offset, 63 - offset})
                shapes.insert(shapes.end(), {{length, offset, other}, {length, other, offset}});
        shapes.push_back({lengths[offset % lengths.size()], offset, (offset * 5 + 1) % 64});
    }
    for (const Posted posted : {Posted::early, Posted::late}) exchange(job, shapes, posted);
}

// A copy that goes too far faults, even if the kernel or an adapter makes it.
class BeforeGuardPage {
public:
    explicit BeforeGuardPage(std::size_t length)
        : page_(static_cast<std::size_t>(getpagesize())), mapped_((length / page_ + 2) * page_),
          start_(static_cast<std::byte*>(
              mmap(nullptr, mapped_, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0))),
          bytes_(start_ + mapped_ - page_ - length, length) {
        CHECK(start_ != MAP_FAILED && mprotect(start_ + mapped_ - page_, page_, PROT_NONE) == 0);
    }
    BeforeGuardPage(const BeforeGuardPage&) = delete;
    ~BeforeGuardPage() { munmap(start_, mapped_); }

    [[nodiscard]] std::span<std::byte> bytes() const { return bytes_; }

private:
    std::size_t page_;
    std::size_t mapped_;
    std::byte* start_;
    std::span<std::byte> bytes_;
};

void truncate_one(const Job& job, Message message, std::size_t capacity, Posted posted) {
    const BeforeGuardPage memory(capacity);
    std::vector<Send> sends;
    tern_request_t* request = nullptr;
    arrange(
        job, posted, [&] { sends.emplace_back(job, job.next(), message); },
        [&] {
            CHECK_OK(tern_irecv(job.endpoint, memory.bytes().data(), capacity, job.previous(), 0,
                                TERN_EXACT_TAG, nullptr, &request));
        });
    tern_status_t status{};
    CHECK_RESULT(tern_wait(job.endpoint, &request, &status), TERN_ERR_TRUNCATED);
    CHECK_THAT(status.length, ==, message.length);
    CHECK_THAT(Payload(job.previous(), message.number).matching(memory.bytes()), ==, capacity);
    sends.front().finish();
    circulate(job, {100, message.number + 1});
}

void truncation(Job& job) {
    std::uint64_t number = 0;
    for (const std::size_t length : {std::size_t{3}, 20 * kib, job.long_length()})
        for (const std::size_t capacity : {std::size_t{0}, std::size_t{1}, length - 1})
            for (const Posted posted : {Posted::early, Posted::late})
                truncate_one(job, {length, number += 2}, capacity, posted);
}

// Payloads whose every word could be a record's header, so that what a ring holds from its last lap, or a
// datagram's tail, would pass for a message if it were ever looked at.
void imitated_headers(Job& job) {
    const auto imitation = [](std::uint64_t number) {
        const std::uint64_t choice = scramble(number);
        const auto header = static_cast<std::uint32_t>((choice & 0x80) | 1 | (choice >> 8 & 0x18) << 8);
        return std::vector<std::uint32_t>((choice >> 16) % (number % 16 == 0 ? 1000 : 40), header);
    };
    constexpr std::size_t batch = 100;
    std::vector<std::uint32_t> received(1000);
    for (std::size_t first = 0; first < job.amount(20'000, 1000); first += batch) {
        std::vector<std::vector<std::uint32_t>> payloads;
        std::array<tern_request_t*, batch> requests{};
        for (tern_request_t*& request : requests) {
            const std::uint64_t number = first + payloads.size();
            const auto& words = payloads.emplace_back(imitation(number));
            CHECK_OK(tern_isend(job.endpoint, words.data(), words.size() * 4, job.next(), number, 0, nullptr,
                                &request));
        }
        for (std::size_t index = 0; index < batch; ++index) {
            tern_status_t status{};
            CHECK_OK(tern_recv(job.endpoint, received.data(), received.size() * 4, job.previous(), 0,
                               any_test_tag, &status));
            CHECK_THAT(status.tag, ==, first + index);
            CHECK(std::ranges::equal(std::span(received).first(status.length / 4), payloads[index]));
        }
        CHECK_OK(tern_wait_all(job.endpoint, requests.size(), requests.data(), nullptr));
    }
}

// One message at a time, each answered: the pattern that latency shortcuts serve.
void ping_pong(Job& job) {
    const int partner = job.rank < job.size / 2 ? job.rank + job.size / 2 : job.rank - job.size / 2;
    if (job.rank >= job.size / 2 * 2) return;
    for (std::uint64_t round = 0; round < job.amount(1500, 60); ++round) {
        // Now and then a question or an answer has two parts, which must stay in order.
        const std::uint64_t choice = scramble(round);
        for (const bool asking : {true, false}) {
            const std::uint64_t parts = (choice >> (asking ? 0 : 8)) % 8 == 0 ? 2 : 1;
            for (std::uint64_t part = 0; part < parts; ++part) {
                const Message message{scramble(choice + part) % (round % 4 == 0 ? 80 : 17), round * 2 + part};
                if (asking == (job.rank < partner))
                    send(job, partner, message);
                else
                    receive(job, partner, message);
            }
        }
    }
}

Message mixed_message(int sender, std::uint64_t number) {
    const std::uint64_t choice = scramble(number * 1000 + static_cast<std::uint64_t>(sender));
    const std::uint64_t rarity = choice % 1000;
    std::size_t limit = 256;
    if (rarity < 200) limit = 4 * kib;
    if (rarity < 10) limit = 160 * kib;
    if (rarity < 1) limit = 3 * mib / 2;
    return {(choice >> 16) % limit, number, (choice >> 48) % 2};
}

// A long run of mixed sizes, modes and wildcards, with many open at once.
void stream(Job& job) {
    constexpr std::size_t window = 200;
    const std::size_t count = job.amount(10'000, 600);
    std::deque<Send> sends;
    std::deque<Receive> receives;
    for (std::size_t number = 0; number < count + window; ++number) {
        if (number >= window) {
            receives.front().finish(job.previous(), mixed_message(job.previous(), number - window));
            receives.pop_front();
            sends.front().finish();
            sends.pop_front();
        }
        if (number >= count) continue;
        sends.emplace_back(job, job.next(), mixed_message(job.rank, number),
                           number % 97 == 0 ? TERN_SEND_SYNC : 0, number % 64);
        const Message coming = mixed_message(job.previous(), number);
        receives.emplace_back(job, number % 3 == 0 ? TERN_ANY_SOURCE : job.previous(), coming.length,
                              coming.tag, number % 5 == 0 ? any_test_tag : TERN_EXACT_TAG, number % 61);
    }
}

void exchange_with_all(const Job& job, std::size_t length) {
    std::vector<Send> sends;
    for (int step = 0; step < job.size; ++step) {
        const int peer = (job.rank + step) % job.size;
        sends.emplace_back(job, peer, Message{length, static_cast<std::uint64_t>(peer)});
    }
    for (int step = 0; step < job.size; ++step)
        receive(job, (job.rank + job.size - step) % job.size, {length, static_cast<std::uint64_t>(job.rank)});
    for (Send& outgoing : sends) outgoing.finish();
}

void all_to_all(Job& job) {
    exchange_with_all(job, 24);
    exchange_with_all(job, 3000);
    if (job.size <= 16) exchange_with_all(job, job.long_length());
}

const Cases cases{
    {"sizes", Case::standard, sizes},           {"alignment", Case::standard, alignment},
    {"truncation", Case::standard, truncation}, {"imitated_headers", Case::standard, imitated_headers},
    {"ping_pong", Case::standard, ping_pong},   {"stream", Case::standard, stream},
    {"all_to_all", Case::standard, all_to_all},
};

} // namespace
} // namespace tern::test
