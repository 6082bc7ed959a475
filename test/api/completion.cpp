// The contracts of the waits, the tests, the completed queue and the event-loop descriptor.
#include "pair.hpp"

#include <poll.h>

#include <atomic>
#include <thread>

using namespace tern::test;

namespace {

bool becomes_readable(int descriptor, std::chrono::milliseconds within) {
    pollfd watched{descriptor, POLLIN, 0};
    return poll(&watched, 1, static_cast<int>(within.count())) == 1;
}

int arm(tern_endpoint_t* endpoint) {
    int descriptor = -1;
    CHECK_OK(tern_arm(endpoint, &descriptor));
    return descriptor;
}

void check_times_out(const std::function<tern_result_t(std::int64_t)>& wait) {
    CHECK_EQ(wait(0), TERN_PENDING);
    const auto start = Clock::now();
    CHECK_EQ(wait(timeout(15ms)), TERN_PENDING);
    CHECK_GE(seconds_since(start), 0.015);
}

} // namespace

ON_EVERY_PATH(a_timeout_passes_in_full_and_changes_nothing) {
    tern_endpoint_t* endpoint = pair.receiver;
    tern_request_t* request = pair.irecv(8);
    tern_message_t* message = nullptr;
    tern_status_t status{};
    std::size_t number = 7;
    check_times_out([&](auto span) { return tern_wait_for(endpoint, &request, span, nullptr); });
    check_times_out(
        [&](auto span) { return tern_wait_any_for(endpoint, 1, &request, span, &number, nullptr); });
    check_times_out([&](auto span) { return tern_wait_all_for(endpoint, 1, &request, span, nullptr); });
    check_times_out(
        [&](auto span) { return tern_probe(endpoint, pair.from, 0, TERN_ANY_TAG, span, nullptr); });
    check_times_out(
        [&](auto span) { return tern_mprobe(endpoint, pair.from, 0, 0, span, &message, nullptr); });
    check_times_out([&](auto span) { return tern_reap(endpoint, 1, span, &status, &number); });
    CHECK_EQ(number, 0);
    CHECK_OK(pair.sent(pair.isend(8)));
    CHECK_OK(pair.received(request).result);
}

ON_EVERY_PATH(the_longest_timeout_does_not_overflow) {
    tern_request_t* request = pair.irecv(0);
    const std::jthread late([&] {
        std::this_thread::sleep_for(20ms);
        tern_send(pair.sender, nullptr, 0, pair.to, 0, 0);
    });
    CHECK_OK(tern_wait_for(pair.receiver, &request, INT64_MAX, nullptr));
}

ON_EVERY_PATH(another_thread_can_cancel_what_one_waits_for) {
    tern_request_t* request = pair.irecv(8);
    const std::jthread canceller([&pair, request] {
        std::this_thread::sleep_for(20ms);
        tern_cancel(pair.receiver, request);
    });
    CHECK_EQ(pair.received(request).result, TERN_CANCELLED);
}

ON_EVERY_PATH(reaping_never_takes_another_threads_blocking_call) {
    constexpr int messages = 50;
    std::atomic<int> received = 0;
    const std::jthread blocked([&] {
        for (int count = 0; count < messages; ++count, ++received)
            tern_recv(pair.receiver, nullptr, 0, pair.from, 0, TERN_EXACT_TAG, nullptr);
    });
    int reaped = 0;
    for (int sent = 0; sent < messages; ++sent) {
        CHECK_OK(tern_send(pair.sender, nullptr, 0, pair.to, 0, 0));
        for (std::size_t count = 0; received <= sent; reaped += static_cast<int>(count))
            tern_reap(pair.receiver, 1, timeout(100us), nullptr, &count);
    }
    CHECK_EQ(reaped, 0);
}

TEST(a_sender_that_falls_silent_within_an_eager_message_is_found_dead) {
    const std::vector<std::byte> out(60000);
    std::vector<std::byte> in(out.size());
    const OwnedEndpoint receiver = open_endpoint("udp", {"TERN_PEER_TIMEOUT=500ms"});
    const OwnedEndpoint sender =
        open_endpoint("udp", {"TERN_PEER_TIMEOUT=500ms", "TERN_MTU=1500", "TERN_FAULTS=drop=9..1000000"});
    tern_request_t* receive = nullptr;
    tern_request_t* send = nullptr;
    CHECK_OK(tern_irecv(receiver.get(), in.data(), in.size(), TERN_ANY_SOURCE, 0, TERN_ANY_TAG, nullptr,
                        &receive));
    CHECK_OK(tern_isend(sender.get(), out.data(), out.size(), add_peer(sender.get(), receiver.get()), 0, 0,
                        nullptr, &send));
    CHECK_EQ(tern_wait_for(receiver.get(), &receive, patience, nullptr), TERN_ERR_PEER_LOST);
}

PAIR_CASE(a_request_that_is_listed_twice_is_retired_once, "self") {
    tern_request_t* const send = pair.isend(8);
    std::array twice{send, send};
    CHECK_EQ(tern_wait_all(pair.sender, 2, twice.data(), nullptr), TERN_ERR_ARGUMENT);
    CHECK_CONTAINS(tern_error_message(), "twice");
    CHECK(pair.irecv(8, 1) != pair.irecv(8, 2));
}

PAIR_CASE(a_null_handle_is_complete_and_empty, "self") {
    std::array<tern_request_t*, 2> none{};
    std::array<tern_status_t, 2> statuses{{{.length = 1}, {.length = 1}}};
    CHECK_OK(tern_wait(pair.receiver, none.data(), statuses.data()));
    CHECK(statuses[0].peer == TERN_ANY_SOURCE && statuses[0].length == 0 && statuses[0].result == TERN_OK);
    CHECK_OK(tern_test(pair.receiver, none.data(), nullptr));
    CHECK_OK(tern_get_status(pair.receiver, nullptr, nullptr));
    CHECK_OK(tern_cancel(pair.receiver, nullptr));
    CHECK_OK(tern_detach(pair.receiver, none.data()));
    CHECK_OK(tern_wait_all(pair.receiver, 2, none.data(), statuses.data()));
    CHECK(statuses[1].peer == TERN_ANY_SOURCE && statuses[1].length == 0);
    CHECK_OK(tern_wait_all(pair.receiver, 0, nullptr, nullptr));
    std::size_t index = 0;
    CHECK_OK(tern_wait_any(pair.receiver, 2, none.data(), &index, nullptr));
    CHECK_EQ(index, 2);
}

ON_EVERY_PATH(any_retires_exactly_one) {
    std::array<tern_request_t*, 4> requests{nullptr, pair.irecv(8, 1), pair.irecv(8, 2), pair.irecv(8, 3)};
    std::size_t index = 0;
    CHECK_EQ(tern_test_any(pair.receiver, 4, requests.data(), &index, nullptr), TERN_PENDING);
    for (const std::size_t tag : {3U, 1U, 2U}) {
        CHECK_OK(pair.sent(pair.isend(8, tag)));
        const auto open = std::ranges::count(requests, nullptr);
        tern_status_t status{};
        CHECK_OK(tern_wait_any(pair.receiver, 4, requests.data(), &index, &status));
        CHECK(index == tag && status.tag == tag && requests[tag] == nullptr);
        CHECK_EQ(std::ranges::count(requests, nullptr), open + 1);
    }
}

ON_EVERY_PATH(all_retires_all_or_none_and_returns_the_first_error) {
    std::array requests{pair.irecv(8, 0), pair.irecv(8, 1), pair.irecv(4, 2), pair.irecv(8, 3)};
    CHECK_OK(tern_cancel(pair.receiver, requests[0]));
    for (const std::uint64_t tag : {1U, 2U}) CHECK_OK(pair.sent(pair.isend(8, tag)));
    pair.settle();
    const auto before = requests;
    CHECK_EQ(tern_test_all(pair.receiver, 4, requests.data(), nullptr), TERN_PENDING);
    CHECK(requests == before);

    CHECK_OK(pair.sent(pair.isend(8, 3)));
    std::array<tern_status_t, 4> statuses{};
    CHECK_EQ(tern_wait_all(pair.receiver, 4, requests.data(), statuses.data()), TERN_ERR_TRUNCATED);
    CHECK_EQ(std::ranges::count(requests, nullptr), 4);
    CHECK(statuses[0].result == TERN_CANCELLED && statuses[1].result == TERN_OK &&
          statuses[2].result == TERN_ERR_TRUNCATED && statuses[3].result == TERN_OK);
}

ON_EVERY_PATH(get_status_never_retires) {
    tern_request_t* request = pair.irecv(8);
    tern_status_t status{};
    CHECK_EQ(tern_get_status(pair.receiver, request, &status), TERN_PENDING);
    CHECK_OK(pair.sent(pair.isend(5)));
    while (tern_get_status(pair.receiver, request, &status) == TERN_PENDING) {
    }
    CHECK_EQ(status.length, 5);
    CHECK_EQ(pair.received(request).length, 5);
}

ON_EVERY_PATH(the_completed_queue_is_in_order_of_completion) {
    const std::array requests{pair.irecv(8, 0), pair.irecv(8, 1), pair.irecv(4, 2), pair.irecv(8, 3)};
    for (const std::uint64_t tag : {3U, 0U, 2U, 1U}) CHECK_OK(pair.sent(pair.isend(8, tag)));
    pair.settle();
    for (int count = 0; count < 2; ++count) {
        tern_request_t* oldest = nullptr;
        CHECK_OK(tern_ipeek(pair.receiver, &oldest, nullptr));
        CHECK(oldest == requests[3]);
    }
    CHECK_OK(pair.received(requests[0]).result);

    std::array<tern_status_t, 2> statuses{};
    std::size_t count = 0;
    CHECK_OK(tern_reap(pair.receiver, 2, 0, statuses.data(), &count));
    CHECK(count == 2 && statuses[0].tag == 3 && statuses[1].tag == 2 &&
          statuses[1].result == TERN_ERR_TRUNCATED);
    CHECK_OK(tern_reap(pair.receiver, 2, 0, statuses.data(), &count));
    CHECK(count == 1 && statuses[0].tag == 1);
    CHECK_EQ(tern_reap(pair.receiver, 2, 0, statuses.data(), &count), TERN_PENDING);
}

ON_EVERY_PATH(the_descriptor_is_readable_while_something_is_complete) {
    for (const std::size_t length : {std::size_t{8}, long_length}) {
        tern_request_t* receive = pair.irecv(length);
        const int descriptor = arm(pair.receiver);
        CHECK(!becomes_readable(descriptor, 10ms));
        CHECK_OK(pair.sent(pair.isend(length)));
        CHECK(becomes_readable(descriptor, 30s));
        CHECK_EQ(arm(pair.receiver), descriptor);
        CHECK(becomes_readable(descriptor, 30s));
        CHECK_OK(pair.received(receive).result);
    }
}

ON_EVERY_PATH(the_descriptor_tells_of_each_unexpected_message_and_then_falls_silent) {
    for (std::uint64_t tag = 0; tag < 2; ++tag) {
        const int descriptor = arm(pair.receiver);
        CHECK(!becomes_readable(descriptor, 10ms));
        CHECK_OK(tern_send(pair.sender, nullptr, 0, pair.to, tag, 0));
        CHECK(becomes_readable(descriptor, 30s));
        CHECK_OK(tern_iprobe(pair.receiver, pair.from, tag, TERN_EXACT_TAG, nullptr));
        // It arrived since the last call, and might have come after the probe.
        CHECK(becomes_readable(arm(pair.receiver), 30s));
    }
}

// The loop has probed and found nothing. The helper thread then takes the message in before the loop arms.
BETWEEN_ENDPOINTS(the_descriptor_tells_of_a_message_that_came_just_before_arming) {
    arm(pair.receiver);
    CHECK_EQ(tern_iprobe(pair.receiver, pair.from, 0, TERN_ANY_TAG, nullptr), TERN_PENDING);
    CHECK_OK(tern_send(pair.sender, nullptr, 0, pair.to, 0, 0));
    std::this_thread::sleep_for(50ms);
    CHECK(becomes_readable(arm(pair.receiver), 30s));
}
