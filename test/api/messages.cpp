// The contracts of the calls that send, receive and probe.
#include "pair.hpp"

#include <thread>

using namespace tern::test;

ON_EVERY_PATH(a_status_describes_the_message_at_both_ends) {
    for (const std::size_t length : {std::size_t{0}, std::size_t{5}, 20 * kib, long_length}) {
        constexpr std::uint64_t tag = 0xfedc'ba98'7654'3210;
        int marker = 0;
        tern_request_t* send = pair.isend(length, tag, TERN_SEND_DATA(0xffff'fffe), &marker);
        const tern_status_t got = pair.received(pair.irecv(length + 9, 0, TERN_ANY_TAG));
        CHECK_OK(got.result);
        CHECK(got.tag == tag && got.length == length && got.peer == pair.from && got.data == 0xffff'fffe);

        tern_status_t gone{};
        CHECK_OK(tern_wait(pair.sender, &send, &gone));
        CHECK(send == nullptr);
        CHECK(gone.tag == tag && gone.length == length && gone.peer == pair.to && gone.context == &marker);
    }
}

ON_EVERY_PATH(every_bit_of_a_tag_counts_unless_masked) {
    tern_request_t* send = pair.isend(8, UINT64_MAX);
    pair.settle();
    for (std::uint64_t bit = 1; bit != 0; bit <<= 1) {
        CHECK_EQ(tern_iprobe(pair.receiver, pair.from, ~bit, TERN_EXACT_TAG, nullptr), TERN_PENDING);
        CHECK_OK(tern_iprobe(pair.receiver, pair.from, ~bit, ~bit, nullptr));
    }
    CHECK_EQ(pair.received(pair.irecv(8, UINT64_MAX)).tag, UINT64_MAX);
    CHECK_OK(pair.sent(send));
}

BETWEEN_ENDPOINTS(a_receive_takes_only_its_source) {
    tern_request_t* send = pair.isend(8);
    pair.settle();
    CHECK_EQ(tern_iprobe(pair.receiver, pair.to, 0, TERN_ANY_TAG, nullptr), TERN_PENDING);
    CHECK_OK(pair.received(pair.irecv(8)).result);
    CHECK_OK(pair.sent(send));
}

ON_EVERY_PATH(an_empty_message_needs_no_buffer) {
    CHECK_OK(tern_send(pair.sender, nullptr, 0, pair.to, 1, 0));
    CHECK_OK(tern_recv(pair.receiver, nullptr, 0, pair.from, 1, TERN_EXACT_TAG, nullptr));
}

ON_EVERY_PATH(a_truncation_says_both_lengths) {
    tern_request_t* send = pair.isend(1234);
    CHECK_EQ(pair.received(pair.irecv(567)).result, TERN_ERR_TRUNCATED);
    CHECK_CONTAINS(tern_error_message(), "1234");
    CHECK_CONTAINS(tern_error_message(), "567");
    CHECK_OK(pair.sent(send));
}

ON_EVERY_PATH(only_a_complete_send_is_elided) {
    pair.settle();
    CHECK(pair.isend(8, 1, TERN_SEND_ELIDE) == nullptr);
    tern_request_t* open = pair.isend(8, 2, TERN_SEND_ELIDE | TERN_SEND_SYNC);
    CHECK(open != nullptr);
    for (const std::uint64_t tag : {1U, 2U}) CHECK_OK(pair.received(pair.irecv(8, tag)).result);
    CHECK_OK(pair.sent(open));
}

ON_EVERY_PATH(a_try_sends_the_whole_message_or_nothing) {
    const auto attempt = [&](std::size_t length, std::uint64_t tag) {
        const Buffer bytes(length, Payload(pair.from, tag));
        return tern_isend(pair.sender, bytes.data(), length, pair.to, tag, TERN_SEND_TRY, nullptr, nullptr);
    };
    CHECK_EQ(attempt(long_length, 0), TERN_PENDING);
    // Trying again, with no other call, succeeds in the end: for the first message, and past any window.
    constexpr std::uint64_t count = 5000;
    for (std::uint64_t tag = 0; tag < count; ++tag)
        while (attempt(200, tag) == TERN_PENDING) std::this_thread::yield();
    for (std::uint64_t tag = 0; tag < count; ++tag)
        CHECK_EQ(pair.received(pair.irecv(200, 0, TERN_ANY_TAG)).tag, tag);
    CHECK_EQ(tern_iprobe(pair.receiver, pair.from, 0, TERN_ANY_TAG, nullptr), TERN_PENDING);
}

ON_EVERY_PATH(a_confirmed_send_has_arrived_and_needs_no_receive) {
    for (const std::size_t length : {std::size_t{0}, 20 * kib}) {
        CHECK_OK(pair.sent(pair.isend(length, 0, TERN_SEND_CONFIRM)));
        tern_request_t* receive = pair.irecv(length);
        CHECK_OK(tern_get_status(pair.receiver, receive, nullptr));
        CHECK_OK(pair.received(receive).result);
    }
}

ON_EVERY_PATH(a_probe_takes_nothing_and_gives_the_whole_length) {
    tern_request_t* send = pair.isend(long_length, 3, TERN_SEND_DATA(9));
    for (int count = 0; count < 2; ++count) {
        tern_status_t status{};
        CHECK_OK(tern_probe(pair.receiver, TERN_ANY_SOURCE, 0, TERN_ANY_TAG, patience, &status));
        CHECK(status.length == long_length && status.tag == 3 && status.data == 9 &&
              status.peer == pair.from);
    }
    CHECK_OK(pair.received(pair.irecv(long_length, 3)).result);
    CHECK_OK(pair.sent(send));
}

ON_EVERY_PATH(a_claimed_message_is_hidden_and_cannot_be_cancelled) {
    for (const std::size_t length : {std::size_t{8}, long_length}) {
        tern_request_t* send = pair.isend(length, 3, TERN_SEND_SYNC);
        tern_message_t* message = nullptr;
        CHECK_OK(tern_mprobe(pair.receiver, pair.from, 3, TERN_EXACT_TAG, patience, &message, nullptr));
        tern_message_t* other = nullptr;
        CHECK_EQ(tern_improbe(pair.receiver, pair.from, 3, TERN_EXACT_TAG, &other, nullptr), TERN_PENDING);
        CHECK_OK(tern_cancel(pair.sender, send));
        pair.settle();

        Buffer& buffer = pair.buffer(length);
        tern_request_t* receive = nullptr;
        CHECK_OK(tern_imrecv(pair.receiver, buffer.data(), length, &message, &buffer, &receive));
        CHECK(message == nullptr);
        CHECK_OK(tern_cancel(pair.receiver, receive));
        CHECK_OK(pair.received(receive).result);
        CHECK_OK(pair.sent(send));
    }
}

ON_EVERY_PATH(a_claimed_message_can_be_truncated) {
    tern_request_t* send = pair.isend(long_length);
    tern_message_t* message = nullptr;
    CHECK_OK(tern_mprobe(pair.receiver, pair.from, 0, TERN_EXACT_TAG, patience, &message, nullptr));
    Buffer& buffer = pair.buffer(10);
    tern_request_t* receive = nullptr;
    CHECK_OK(tern_imrecv(pair.receiver, buffer.data(), 10, &message, &buffer, &receive));
    CHECK_EQ(pair.received(receive).result, TERN_ERR_TRUNCATED);
    CHECK_OK(pair.sent(send));
}

ON_EVERY_PATH(a_cancelled_receive_leaves_the_message_to_the_next) {
    tern_request_t* first = pair.irecv(8);
    tern_request_t* second = pair.irecv(8);
    CHECK_OK(tern_cancel(pair.receiver, first));
    CHECK_OK(tern_cancel(pair.receiver, first));
    CHECK_OK(pair.sent(pair.isend(8)));
    CHECK_EQ(pair.received(first).result, TERN_CANCELLED);
    CHECK_OK(pair.received(second).result);
}

ON_EVERY_PATH(cancelling_what_is_complete_changes_nothing) {
    tern_request_t* receive = pair.irecv(8);
    tern_request_t* send = pair.isend(8);
    pair.settle();
    CHECK_OK(tern_cancel(pair.receiver, receive));
    CHECK_OK(tern_cancel(pair.sender, send));
    CHECK_OK(pair.received(receive).result);
    CHECK_OK(pair.sent(send));
}

// Some of these are still queued at the sender when they are cancelled.
ON_EVERY_PATH(cancelling_every_other_of_many_sends_keeps_the_rest_in_order) {
    std::vector<tern_request_t*> sends;
    for (std::uint64_t tag = 0; tag < 4000; ++tag) sends.push_back(pair.isend(900, tag, TERN_SEND_SYNC));
    for (std::size_t tag = sends.size(); tag > 0; tag -= 2)
        CHECK_OK(tern_cancel(pair.sender, sends[tag - 1]));
    for (std::size_t tag = 1; tag < sends.size(); tag += 2) CHECK_EQ(pair.sent(sends[tag]), TERN_CANCELLED);
    for (std::size_t tag = 0; tag < sends.size(); tag += 2)
        CHECK_EQ(pair.received(pair.irecv(900, 0, TERN_ANY_TAG)).tag, tag);
    for (std::size_t tag = 0; tag < sends.size(); tag += 2) CHECK_OK(pair.sent(sends[tag]));
}

ON_EVERY_PATH(a_detached_request_goes_on_and_never_reaches_the_completed_queue) {
    tern_request_t* send = pair.isend(long_length);
    CHECK_OK(tern_detach(pair.sender, &send));
    CHECK(send == nullptr);
    CHECK_OK(pair.received(pair.irecv(long_length)).result);
    pair.settle();
    CHECK_EQ(tern_ipeek(pair.sender, &send, nullptr), TERN_PENDING);
}

ON_EVERY_PATH(a_callback_hears_once_how_a_detached_request_ends) {
    static std::vector<tern_result_t> results;
    results.clear();
    const auto detach = [&](tern_request_t* request) {
        const auto note = [](void* list, const tern_status_t* status) {
            static_cast<decltype(results)*>(list)->push_back(status->result);
        };
        CHECK_OK(tern_detach_then(pair.receiver, &request, note, &results));
        CHECK(request == nullptr);
    };
    detach(pair.irecv(8, 1));
    tern_request_t* const complete = pair.irecv(4, 2);
    detach(pair.irecv(8, 3));
    for (const std::uint64_t tag : {1, 2}) CHECK_OK(pair.sent(pair.isend(8, tag)));
    pair.settle();
    CHECK(results == std::vector{TERN_OK});
    detach(complete);
    CHECK_CONTAINS(tern_error_message(), "truncated");
    for (const int side : {1, 0}) pair.owned.at(side).reset(); // the receiver first, or it loses its peer
    CHECK(results == std::vector{TERN_OK, TERN_ERR_TRUNCATED, TERN_CANCELLED});
}

ON_EVERY_PATH(registered_memory_carries_messages) {
    Buffer& buffer = pair.buffer(long_length);
    CHECK_OK(tern_register_memory(pair.receiver, buffer.data(), buffer.size()));
    tern_request_t* receive = nullptr;
    CHECK_OK(tern_irecv(pair.receiver, buffer.data(), buffer.size(), pair.from, 0, TERN_EXACT_TAG, &buffer,
                        &receive));
    CHECK_OK(pair.sent(pair.isend(long_length)));
    CHECK_OK(pair.received(receive).result);
    CHECK_OK(tern_release_memory(pair.receiver, buffer.data()));
}

TEST(a_lost_first_datagram_is_resent_with_no_call_from_its_sender) {
    for (const std::size_t length : {std::size_t{8}, long_length}) {
        Pair pair("udp", {"TERN_FAULTS=drop=1"});
        tern_request_t* send = pair.isend(length);
        CHECK_OK(pair.received(pair.irecv(length)).result);
        CHECK_GT(counter(pair.sender, "packets_resent"), 0);
        CHECK_OK(pair.sent(send));
    }
}
