// Blocking reads, wait objects and threads.
#include "fabric/node.hpp"

#include <chrono>
#include <future>
#include <thread>

using namespace fabric_test;
using namespace std::chrono_literals;

// Runs an action once the caller has had time to fall asleep.
static auto later(std::function<void()> action) {
    return std::async(std::launch::async, [action = std::move(action)] {
        std::this_thread::sleep_for(20ms);
        action();
    });
}

TEST(a_blocking_read_lasts_until_its_timeout) {
    const Node node;
    const auto start = std::chrono::steady_clock::now();
    CHECK(!node.receives.poll(20));
    CHECK(std::chrono::steady_clock::now() - start >= 20ms);
}

TEST(a_signal_ends_one_blocking_read) {
    const Node node;
    auto signalled = later([&] { CHECK_EQ(fi_cq_signal(node.receives.queue.get()), 0); });
    CHECK(!node.receives.poll(-1));
    signalled.get();

    const auto start = std::chrono::steady_clock::now();
    CHECK(!node.receives.poll(20));
    CHECK(std::chrono::steady_clock::now() - start >= 20ms);
}

PATH_TEST(a_wait_object_wakes_its_program) {
    const Pair pair;
    const Node& b = pair.b;
    for (fid_t object : {&b.receives.counter->fid, &b.receives.queue->fid}) {
        pollfd descriptor{.events = POLLIN};
        CHECK_EQ(fi_control(object, FI_GETWAIT, &descriptor.fd), 0);
        Bytes byte(1);
        CHECK_EQ(b.receive(byte, 0, 1, 0, &byte), 0);
        CHECK_EQ(fi_trywait(b.fabric.get(), &object, 1), 0);
        CHECK_EQ(poll(&descriptor, 1, 0), 0);

        auto sent = later([&] { CHECK_EQ(fi_tinject(pair.a.ep(), "x", 1, 0, 1), 0); });
        CHECK_EQ(poll(&descriptor, 1, patience), 1);
        CHECK_EQ(fi_trywait(b.fabric.get(), &object, 1), -FI_EAGAIN);
        b.receives.expect(&byte);
        sent.get();
    }
}

TEST(a_counter_wait_ends_at_its_threshold_an_error_or_its_timeout) {
    const Node node({.threading = FI_THREAD_SAFE});
    fid_cntr* const counter = node.receives.counter.get();
    CHECK_EQ(fi_cntr_set(counter, 5), 0);
    CHECK_EQ(fi_cntr_wait(counter, 6, 1), -FI_ETIMEDOUT);

    // The second waiter must not keep the first from hearing.
    auto further = std::async(std::launch::async, [&] { return fi_cntr_wait(counter, 7, patience); });
    auto added = later([&] { CHECK_EQ(fi_cntr_add(counter, 1), 0); });
    CHECK_EQ(fi_cntr_wait(counter, 6, patience), 0);
    added.get();
    do CHECK_EQ(fi_cntr_adderr(counter, 1), 0);
    while (further.wait_for(10ms) != std::future_status::ready);
    CHECK_EQ(further.get(), -FI_EAVAIL);
}

// Both queues of an endpoint draw on one Tern endpoint, so each thread keeps taking the other's completions.
PATH_TEST(threads_sleep_on_both_queues_of_an_endpoint) {
    const Pair pair({.threading = FI_THREAD_SAFE});
    constexpr std::size_t rounds = 200;
    const auto message = [](std::size_t round) { return pattern(round % 10 == 0 ? 100'000 : 8, round); };
    const auto send = [&](const Node* node) {
        for (std::size_t round = 0; round < rounds; ++round) {
            Bytes bytes = message(round);
            CHECK_EQ(node->send(bytes, 0, 1, FI_MATCH_COMPLETE, &bytes), 0);
            node->sends.expect(&bytes);
        }
    };
    const auto receive = [&](const Node* node) {
        for (std::size_t round = 0; round < rounds; ++round) {
            if (round % 16 == 0) std::this_thread::sleep_for(200us);
            Bytes bytes(100'000);
            CHECK_EQ(node->receive(bytes, 0, 1, 0, &bytes), 0);
            bytes.resize(node->receives.expect(&bytes).len);
            CHECK(bytes == message(round));
        }
    };
    std::vector<std::future<void>> threads;
    for (const Node* node : {&pair.a, &pair.b}) {
        threads.push_back(std::async(std::launch::async, send, node));
        threads.push_back(std::async(std::launch::async, receive, node));
    }
    for (std::future<void>& thread : threads) thread.get();
}
