// Sends and receives that own their buffers, and check all that can be checked about a message.
#pragma once

#include "job.hpp"

namespace tern::test {

struct Message {
    std::size_t length;
    std::uint64_t number = 0; // chooses the payload, and travels as the message's data
    std::uint64_t tag = 0;
};

struct Send {
    // Starts at once.
    Send(const Job& job, int destination, Message message, std::uint64_t flags = 0, std::size_t offset = 0);

    // Waits, and spoils the buffer: a transport that read it again would be found out.
    tern_result_t outcome();
    void finish() { CHECK_OK(outcome()); }

    tern_endpoint_t* endpoint;
    Buffer buffer;
    tern_request_t* request = nullptr;
};

struct Receive {
    // Starts at once.
    Receive(const Job& job, int source, std::size_t capacity, std::uint64_t tag = 0,
            std::uint64_t mask = TERN_EXACT_TAG, std::size_t offset = 0);
    Receive(const Job& job, tern_message_t* message, std::size_t capacity);

    tern_result_t outcome() { return tern_wait(endpoint, &request, &status); }
    // For a receive that has been retired.
    void verify(int sender, Message message) const;
    void finish(int sender, Message message) {
        CHECK_OK(outcome());
        verify(sender, message);
    }

    tern_endpoint_t* endpoint;
    Buffer buffer;
    tern_request_t* request = nullptr;
    tern_status_t status{};
};

// The blocking calls.
void send(const Job& job, int destination, Message message, std::uint64_t flags = 0);
void receive(const Job& job, int sender, Message message);

// Collective: sends the message to the next rank, and receives it from the previous one.
void circulate(const Job& job, Message message);

// Collective: whether receives are posted before their messages are sent, or after they have arrived.
enum class Posted : bool { early, late };

template <typename StartSends, typename PostReceives>
void arrange(const Job& job, Posted posted, StartSends start_sends, PostReceives post_receives) {
    if (posted == Posted::early) {
        post_receives();
        job.barrier();
        start_sends();
    } else {
        start_sends();
        CHECK_THAT(job.pass(1), ==, 1);
        post_receives();
    }
}

} // namespace tern::test
