// Sending and receiving.
#include "fabric/node.hpp"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <future>

using namespace fabric_test;

constexpr std::size_t large = 1 << 20; // goes by rendezvous on every path
constexpr std::uint64_t largest_tag = (1ULL << 62) - 1;

PATH_TEST(messages_of_every_size_arrive_whole) {
    const auto [a, b] = Pair();
    for (const std::size_t size : {0UL, 1UL, 97UL, 8192UL, 65537UL, large + 1}) {
        for (const bool expected : {true, false}) {
            Bytes sent = pattern(size, size + expected);
            Bytes received(size + 1);
            if (!expected) {
                CHECK_EQ(a.send(sent, 0, largest_tag, 0, &sent), 0);
                CHECK_EQ(b.await(largest_tag).len, size);
            }
            CHECK_EQ(
                fi_trecv(b.ep(), received.data(), received.size(), nullptr, 0, largest_tag, 0, &received), 0);
            if (expected) CHECK_EQ(a.send(sent, 0, largest_tag, 0, &sent), 0);

            const Event event = b.receives.expect(&received);
            CHECK_EQ(event.flags, FI_TAGGED | FI_RECV);
            CHECK(event.len == size && event.tag == largest_tag && event.source == 0);
            CHECK(std::equal(sent.begin(), sent.end(), received.begin()) && received.back() == 0);
            CHECK_EQ(a.sends.expect(&sent).flags, FI_TAGGED | FI_SEND);
        }
    }
}

PATH_TEST(plain_and_tagged_messages_never_meet) {
    const auto [a, b] = Pair();
    char plain = 0;
    char tagged = 0;
    CHECK_EQ(fi_trecv(b.ep(), &tagged, 1, nullptr, FI_ADDR_UNSPEC, 0, UINT64_MAX, &tagged), 0);
    CHECK_EQ(fi_inject(a.ep(), "p", 1, 0), 0);
    CHECK_EQ(fi_tinject(a.ep(), "t", 1, 0, 7), 0);
    CHECK_EQ(fi_tinject(a.ep(), "u", 1, 0, 0), 0);
    CHECK_EQ(b.receives.expect(&tagged).tag, 7);

    CHECK_EQ(fi_recv(b.ep(), &plain, 1, nullptr, FI_ADDR_UNSPEC, &plain), 0);
    CHECK_EQ(b.receives.expect(&plain).flags, FI_MSG | FI_RECV);
    CHECK_EQ(fi_recv(b.ep(), &plain, 1, nullptr, FI_ADDR_UNSPEC, &plain), 0);
    CHECK_EQ(b.await(0).len, 1);
    CHECK(plain == 'p' && tagged == 't');
}

PATH_TEST(only_ignored_tag_bits_may_differ) {
    const auto [a, b] = Pair();
    char byte = 0;
    CHECK_EQ(fi_trecv(b.ep(), &byte, 1, nullptr, 0, 0x12f, 0x0f, &byte), 0);
    CHECK_EQ(fi_tinject(a.ep(), "n", 1, 0, 0x13f), 0);
    CHECK_EQ(fi_tinject(a.ep(), "y", 1, 0, 0x124), 0);
    CHECK_EQ(b.receives.expect(&byte).tag, 0x124);
    CHECK_EQ(byte, 'y');
}

PATH_TEST(completion_data_is_flagged_even_when_it_is_zero) {
    const auto [a, b] = Pair();
    Bytes none;
    for (const std::uint64_t data : {0U, 0xfedcba98U}) {
        CHECK_EQ(fi_tinjectdata(a.ep(), "", 0, data, 0, 3), 0);
        CHECK_EQ(fi_senddata(a.ep(), "", 0, nullptr, data, 0, nullptr), 0);
        for (const bool tagged : {true, false}) {
            CHECK_EQ(tagged ? b.receive(none, 0, 3, 0, &none) : b.receive_plain(none, 0, &none), 0);
            const Event event = b.receives.expect(&none);
            CHECK(event.flags & FI_REMOTE_CQ_DATA);
            CHECK(event.data == data && event.tag == (tagged ? 3 : 0));
        }
    }
}

PATH_TEST(a_source_counts_only_with_directed_receives) {
    for (const std::uint64_t directed : {FI_DIRECTED_RECV, 0ULL}) {
        const auto [a, b] = Pair({.capabilities = FI_TAGGED | FI_SOURCE | directed});
        const fi_addr_t self = b.insert(b);
        CHECK_EQ(fi_tinject(b.ep(), "b", 1, self, 0), 0);
        b.await(0);
        CHECK_EQ(fi_tinject(a.ep(), "a", 1, 0, 0), 0);
        Bytes byte(1);
        CHECK_EQ(b.receive(byte, 0, 0, 0, &byte), 0);
        CHECK_EQ(b.receives.expect(&byte).source, directed ? 0 : self);
        CHECK_EQ(byte[0], directed ? 'a' : 'b');
        CHECK_EQ(b.await(0).source, directed ? self : 0);
    }
}

PATH_TEST(a_peer_may_send_before_it_is_inserted) {
    const Node a;
    const Node b;
    CHECK_EQ(fi_tinject(a.ep(), "a", 1, a.insert(b), 9), 0);
    CHECK_EQ(b.await(9).source, FI_ADDR_NOTAVAIL);
    CHECK_EQ(b.insert(b), 0);
    CHECK_EQ(b.insert(a), 1);
    Bytes byte(1);
    CHECK_EQ(b.receive(byte, 1, 9, 0, &byte), 0);
    CHECK_EQ(b.receives.expect(&byte).source, 1);
}

PATH_TEST(truncation_is_an_error_of_the_receiver_alone) {
    const auto [a, b] = Pair();
    for (const std::size_t size : {100UL, large}) {
        Bytes sent = pattern(size, 1);
        Bytes received(10);
        CHECK_EQ(b.receive(received, 0, 4, 0, &received), 0);
        CHECK_EQ(a.send(sent, 0, 4, FI_REMOTE_CQ_DATA, &sent, 77), 0);
        const Event event = b.receives.expect(&received, FI_ETRUNC);
        CHECK(event.len == 10 && event.olen == size - 10 && event.tag == 4 && event.data == 77);
        CHECK_CONTAINS(fi_cq_strerror(b.receives.queue.get(), event.prov_errno, nullptr, nullptr, 0),
                       "trunc");
        CHECK(received == pattern(10, 1));
        a.sends.expect(&sent);
    }
}

PATH_TEST(a_claimed_message_is_received_or_discarded) {
    const auto [a, b] = Pair();
    for (const std::size_t size : {50UL, large}) {
        const std::array sent{pattern(size, 0), pattern(size, 1), pattern(size, 2)};
        for (std::size_t i = 0; i < sent.size(); ++i)
            CHECK_EQ(a.send(sent[i], 0, 6, FI_REMOTE_CQ_DATA, nullptr, i), 0);
        std::array<fi_context, 2> claims{};
        CHECK_EQ(b.await(6).len, size);
        CHECK_EQ(b.await(6, FI_CLAIM, &claims[0]).data, 0);
        CHECK_EQ(b.await(6, FI_CLAIM, &claims[1]).data, 1);
        CHECK_EQ(b.await(6, FI_DISCARD).data, 2);

        Bytes received(size);
        CHECK_EQ(b.receive(received, 0, 6, FI_PEEK, &received), 0);
        b.receives.expect(&received, FI_ENOMSG);
        CHECK_EQ(b.receive(received, 0, 0, FI_CLAIM, &claims[1]), 0);
        CHECK_EQ(b.receives.expect(&claims[1]).len, size);
        CHECK_EQ(b.receive(received, 0, 0, FI_CLAIM | FI_DISCARD, &claims[0]), 0);
        b.receives.expect(&claims[0]);
        CHECK(received == sent[1]);
        CHECK_EQ(b.receive(received, 0, 0, FI_CLAIM, &claims[0]), -FI_EINVAL);
        for (std::size_t i = 0; i < sent.size(); ++i) a.sends.expect(nullptr);
    }
}

PATH_TEST(a_cancelled_receive_leaves_its_message_to_the_next) {
    const auto [a, b] = Pair();
    Bytes first(1);
    Bytes second(1);
    CHECK_EQ(b.receive(first, 0, 1, 0, &first), 0);
    CHECK_EQ(b.receive(second, 0, 1, 0, &second), 0);
    CHECK_EQ(fi_cancel(&b.endpoint->fid, &first), 0);
    b.receives.expect(&first, FI_ECANCELED);
    CHECK_EQ(fi_tinject(a.ep(), "x", 1, 0, 1), 0);
    b.receives.expect(&second);
    CHECK_EQ(fi_cancel(&b.endpoint->fid, &second), 0);
    CHECK(!b.receives.poll() && first[0] == 0 && second[0] == 'x');
}

PATH_TEST(selective_completion_reports_what_asks_and_what_fails) {
    const auto [a, b] = Pair({.binding = FI_SELECTIVE_COMPLETION});
    Bytes sent(4);
    Bytes silent(4);
    Bytes small(1);
    Bytes reported(4);
    CHECK_EQ(b.receive(silent, 0, 0, 0, &silent), 0);
    CHECK_EQ(b.receive(small, 0, 0, 0, &small), 0);
    CHECK_EQ(b.receive(reported, 0, 0, FI_COMPLETION, &reported), 0);
    CHECK_EQ(a.send(sent, 0, 0, 0, &silent), 0);
    CHECK_EQ(fi_tsend(a.ep(), sent.data(), 4, nullptr, 0, 0, &small), 0);
    std::uint64_t flags = FI_TRANSMIT | FI_COMPLETION;
    CHECK_EQ(fi_control(&a.endpoint->fid, FI_SETOPSFLAG, &flags), 0);
    CHECK_EQ(fi_tsend(a.ep(), sent.data(), 4, nullptr, 0, 0, &reported), 0);

    a.sends.expect(&reported);
    b.receives.expect(&small, FI_ETRUNC);
    b.receives.expect(&reported);
    CHECK(!a.sends.poll() && !b.receives.poll());
    CHECK_EQ(fi_cntr_read(a.sends.counter.get()), 3);
    CHECK_EQ(fi_cntr_read(b.receives.counter.get()), 2);
    CHECK_EQ(fi_cntr_readerr(b.receives.counter.get()), 1);
}

PATH_TEST(delivery_needs_no_receive_but_a_match_does) {
    const auto [a, b] = Pair();
    Bytes delivered(8);
    Bytes matched(8);
    CHECK_EQ(a.send(matched, 0, 1, FI_MATCH_COMPLETE | FI_INJECT, &matched), 0);
    CHECK_EQ(a.send(delivered, 0, 2, FI_DELIVERY_COMPLETE, &delivered), 0);
    a.sends.expect(&delivered);
    Bytes received(8);
    CHECK_EQ(b.receive(received, 0, 2, FI_PEEK, &received), 0);
    b.receives.expect(&received);
    CHECK(!a.sends.poll(5));
    CHECK_EQ(b.receive(received, 0, 1, 0, &received), 0);
    a.sends.expect(&matched);
}

// Injects numbered messages from one buffer until the provider has no room, and says how many went.
static std::size_t inject_until_refused(const Node& node) {
    const std::size_t size = node.info->tx_attr->inject_size;
    for (std::size_t count = 0; count < 20'000; ++count) {
        Bytes bytes(size, static_cast<unsigned char>(count));
        const ssize_t result = fi_tinject(node.ep(), bytes.data(), size, 0, count);
        std::ranges::fill(bytes, ~count);
        if (result == -FI_EAGAIN) return count;
        CHECK_EQ(result, 0);
    }
    unit::fail("injected messages pile up without bound");
}

TEST(injection_is_bounded_and_a_close_delivers_all_of_it) {
    const Setting cap("TERN_UNEXPECTED_MAX", "1M");
    Pair pair;
    const std::size_t count = inject_until_refused(pair.a);
    CHECK_GT(count, 1000);
    auto closed = std::async(std::launch::async, [&] { return fi_close(&pair.a.endpoint.release()->fid); });
    Bytes received(pair.a.info->tx_attr->inject_size);
    for (std::size_t tag = count; tag-- > 0;) {
        CHECK_EQ(pair.b.receive(received, FI_ADDR_UNSPEC, tag, 0, nullptr), 0);
        pair.b.receives.expect(nullptr);
        CHECK(received == Bytes(received.size(), static_cast<unsigned char>(tag)));
    }
    CHECK_EQ(closed.get(), 0);
}

PATH_TEST(a_burst_keeps_its_order_through_a_close_and_a_small_queue) {
    Pair pair;
    std::vector<std::uint32_t> numbers(3000);
    for (std::uint32_t& number : numbers)
        CHECK_EQ(fi_recv(pair.b.ep(), &number, sizeof number, nullptr, FI_ADDR_UNSPEC, &number), 0);
    for (std::uint32_t i = 0; i < numbers.size(); ++i) CHECK_EQ(fi_inject(pair.a.ep(), &i, sizeof i, 0), 0);
    pair.a.endpoint.reset();
    CHECK_EQ(fi_cntr_wait(pair.b.receives.counter.get(), numbers.size(), patience), 0);
    for (std::uint32_t i = 0; i < numbers.size(); ++i) {
        pair.b.receives.expect(&numbers[i]);
        CHECK_EQ(numbers[i], i);
    }
}

PATH_TEST(a_peer_that_closes_fails_sends_and_leaves_receives_to_be_cancelled) {
    Pair pair;
    Bytes none;
    CHECK_EQ(pair.a.receive(none, 0, 1, 0, &none), 0);
    Bytes sent(large);
    CHECK_EQ(pair.a.send(sent, 0, 1, 0, &sent), 0);
    pair.b.await(1);
    pair.b.endpoint.reset();
    pair.a.sends.expect(&sent, FI_ECONNRESET);

    // A second send fails only once Tern has given the peer up.
    if (pair.a.send(sent, 0, 1, 0, &sent) == 0) pair.a.sends.expect(&sent, FI_ECONNRESET);
    CHECK(!pair.a.receives.poll());
    CHECK_EQ(pair.a.receive(none, 0, 1, FI_PEEK, &sent), 0);
    pair.a.receives.expect(&sent, FI_ENOMSG);
    CHECK_EQ(fi_cancel(&pair.a.endpoint->fid, &none), 0);
    pair.a.receives.expect(&none, FI_ECANCELED);
}

PATH_TEST(a_peer_that_dies_fails_receives_and_is_named) {
    const Setting timeout("TERN_PEER_TIMEOUT", "200ms");
    std::array<int, 2> pipe_ends{};
    CHECK_EQ(pipe(pipe_ends.data()), 0);
    const pid_t child = fork();
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        const Node victim;
        if (write(pipe_ends[1], victim.address().data(), sizeof(Address)) > 0) pause();
        _exit(1);
    }
    close(pipe_ends[1]);
    Address address{};
    CHECK_EQ(read(pipe_ends[0], address.data(), sizeof address), sizeof address);
    close(pipe_ends[0]);

    const Node node;
    CHECK_EQ(node.insert(node), 0);
    CHECK_EQ(fi_av_insert(node.addresses.get(), address.data(), 1, nullptr, 0, nullptr), 1);
    Bytes none;
    CHECK_EQ(node.receive(none, 1, 1, 0, &none), 0);
    CHECK_EQ(node.send(none, 1, 1, FI_DELIVERY_COMPLETE), 0);
    CHECK(node.sends.next().flags & FI_SEND); // either they have met, or it has timed out already
    kill(child, SIGKILL);
    waitpid(child, nullptr, 0);

    const Event event = node.receives.expect(&none, FI_ECONNRESET);
    CHECK_CONTAINS(fi_cq_strerror(node.receives.queue.get(), event.prov_errno, event.err_data, nullptr, 0),
                   "address 1: rank 1 ");
    CHECK_EQ(node.receive(none, 1, 1, FI_PEEK, &none), 0);
    std::array<char, 10> start{};
    fi_cq_err_entry error{.err_data = start.data(), .err_data_size = start.size()};
    CHECK_EQ(fi_cq_readerr(node.receives.queue.get(), &error, 0), 1);
    CHECK(error.err == FI_ECONNRESET && start.data() == std::string_view("address 1"));

    error = {};
    for (int reuse = 0; reuse < 2; ++reuse) {
        CHECK_EQ(node.receive(none, 1, 1, FI_PEEK, &none), 0);
        CHECK_EQ(fi_cq_readerr(node.receives.queue.get(), &error, 0), 1);
        CHECK_EQ(error.err_data_size, 0);
        CHECK_CONTAINS(static_cast<const char*>(error.err_data), "address 1: rank 1 ");
    }
}

static void set_least_free_space(const Node& node, std::size_t bytes) {
    CHECK_EQ(fi_setopt(&node.endpoint->fid, FI_OPT_ENDPOINT, FI_OPT_MIN_MULTI_RECV, &bytes, sizeof bytes), 0);
}

PATH_TEST(multi_receive_buffers_fill_one_after_another) {
    const auto [a, b] = Pair();
    for (const std::size_t size : {33UL, large}) {
        set_least_free_space(b, size);
        std::array buffers{Bytes(3 * size), Bytes(3 * size - 1), Bytes(size)};
        CHECK_EQ(b.receive_plain(buffers[0], FI_MULTI_RECV, &buffers[0]), 0);
        CHECK_EQ(b.receive_plain(buffers[1], FI_MULTI_RECV, &buffers[1]), 0);
        CHECK_EQ(b.receive_plain(buffers[2], 0, &buffers[2]), 0);
        std::vector<Bytes> sent;
        for (std::size_t i = 0; i < 6; ++i)
            CHECK_EQ(fi_send(a.ep(), sent.emplace_back(pattern(size, i)).data(), size, nullptr, 0, nullptr),
                     0);

        struct Place {
            std::size_t buffer, slot;
            std::uint64_t release;
        };
        auto message = sent.begin();
        for (const Place place : {Place{0, 0, 0}, Place{0, 1, 0}, Place{0, 2, FI_MULTI_RECV}, Place{1, 0, 0},
                                  Place{1, 1, FI_MULTI_RECV}, Place{2, 0, 0}}) {
            const Event event = b.receives.expect(&buffers[place.buffer]);
            const unsigned char* start = &buffers[place.buffer][place.slot * size];
            CHECK_EQ(event.flags, FI_MSG | FI_RECV | place.release);
            CHECK(event.buf == start && event.len == size);
            CHECK(Bytes(start, start + size) == *message++);
            a.sends.expect(nullptr);
        }
    }
}

PATH_TEST(cancelling_or_overflowing_a_multi_receive_buffer_releases_it) {
    const auto [a, b] = Pair();
    set_least_free_space(b, 1);
    std::array buffers{Bytes(8), Bytes(8), Bytes(8), Bytes(8)};
    for (Bytes& buffer : buffers) CHECK_EQ(b.receive_plain(buffer, FI_MULTI_RECV, &buffer), 0);
    for (Bytes* buffer : {&buffers[1], &buffers[0]}) {
        CHECK_EQ(fi_cancel(&b.endpoint->fid, buffer), 0);
        CHECK(b.receives.expect(buffer, FI_ECANCELED).flags & FI_MULTI_RECV);
    }
    for (int i = 0; i < 3; ++i) CHECK_EQ(fi_inject(a.ep(), "12345", 5, 0), 0);
    b.receives.expect(&buffers[2]);
    const Event overflow = b.receives.expect(&buffers[2], FI_ETRUNC);
    CHECK(overflow.flags & FI_MULTI_RECV && overflow.len == 3 && overflow.olen == 2);
    CHECK_EQ(b.receives.expect(&buffers[3]).len, 5);
}
