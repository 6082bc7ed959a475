// A bad argument is refused with its name, and nothing is changed.
#include "pair.hpp"

using namespace tern::test;

#define CHECK_REFUSED(call, naming)                                                                          \
    (CHECK_EQ(call, TERN_ERR_ARGUMENT), CHECK_CONTAINS(tern_error_message(), naming))

namespace {

// Somewhere for each kind of output to go.
struct {
    std::array<char, 64> bytes;
    tern_request_t* request;
    tern_message_t* message;
    tern_status_t status;
    tern_address_t address;
    tern_peer_info_t info;
    std::size_t count;
    int number;
} out;

void check_nothing_happened(Pair& pair) {
    pair.settle();
    CHECK_EQ(tern_iprobe(pair.receiver, TERN_ANY_SOURCE, 0, TERN_ANY_TAG, nullptr), TERN_PENDING);
    CHECK_EQ(tern_ipeek(pair.sender, &out.request, nullptr), TERN_PENDING);
    // A receive that had been posted after all would take this.
    CHECK_OK(pair.sent(pair.isend(8)));
    CHECK_OK(pair.received(pair.irecv(8)).result);
}

} // namespace

TEST(every_call_refuses_a_null_endpoint) {
    char* bytes = out.bytes.data();
    CHECK_REFUSED(tern_init(nullptr, nullptr), "endpoint");
    CHECK_REFUSED(tern_open(nullptr, nullptr), "endpoint");
    CHECK_REFUSED(tern_finalize(nullptr), "endpoint");
    CHECK_REFUSED(tern_close(nullptr), "endpoint");
    CHECK_REFUSED(tern_get_address(nullptr, &out.address), "endpoint");
    CHECK_REFUSED(tern_add_peer(nullptr, &out.address, &out.number), "endpoint");
    CHECK_REFUSED(tern_get_peer_info(nullptr, 0, &out.info), "endpoint");
    CHECK_REFUSED(tern_isend(nullptr, bytes, 1, 0, 0, 0, nullptr, &out.request), "endpoint");
    CHECK_REFUSED(tern_send(nullptr, bytes, 1, 0, 0, 0), "endpoint");
    CHECK_REFUSED(tern_irecv(nullptr, bytes, 1, 0, 0, 0, nullptr, &out.request), "endpoint");
    CHECK_REFUSED(tern_recv(nullptr, bytes, 1, 0, 0, 0, nullptr), "endpoint");
    CHECK_REFUSED(tern_iprobe(nullptr, 0, 0, 0, nullptr), "endpoint");
    CHECK_REFUSED(tern_probe(nullptr, 0, 0, 0, 0, nullptr), "endpoint");
    CHECK_REFUSED(tern_improbe(nullptr, 0, 0, 0, &out.message, nullptr), "endpoint");
    CHECK_REFUSED(tern_mprobe(nullptr, 0, 0, 0, 0, &out.message, nullptr), "endpoint");
    CHECK_REFUSED(tern_imrecv(nullptr, bytes, 1, &out.message, nullptr, &out.request), "endpoint");
    CHECK_REFUSED(tern_wait(nullptr, &out.request, nullptr), "endpoint");
    CHECK_REFUSED(tern_test(nullptr, &out.request, nullptr), "endpoint");
    CHECK_REFUSED(tern_wait_for(nullptr, &out.request, 0, nullptr), "endpoint");
    CHECK_REFUSED(tern_wait_any(nullptr, 1, &out.request, &out.count, nullptr), "endpoint");
    CHECK_REFUSED(tern_test_any(nullptr, 1, &out.request, &out.count, nullptr), "endpoint");
    CHECK_REFUSED(tern_wait_any_for(nullptr, 1, &out.request, 0, &out.count, nullptr), "endpoint");
    CHECK_REFUSED(tern_wait_all(nullptr, 1, &out.request, nullptr), "endpoint");
    CHECK_REFUSED(tern_test_all(nullptr, 1, &out.request, nullptr), "endpoint");
    CHECK_REFUSED(tern_wait_all_for(nullptr, 1, &out.request, 0, nullptr), "endpoint");
    CHECK_REFUSED(tern_get_status(nullptr, out.request, nullptr), "endpoint");
    CHECK_REFUSED(tern_ipeek(nullptr, &out.request, nullptr), "endpoint");
    CHECK_REFUSED(tern_reap(nullptr, 1, 0, &out.status, &out.count), "endpoint");
    CHECK_REFUSED(tern_cancel(nullptr, out.request), "endpoint");
    CHECK_REFUSED(tern_detach(nullptr, &out.request), "endpoint");
    CHECK_REFUSED(tern_progress(nullptr), "endpoint");
    CHECK_REFUSED(tern_arm(nullptr, &out.number), "endpoint");
    CHECK_REFUSED(tern_register_memory(nullptr, bytes, 1), "endpoint");
    CHECK_REFUSED(tern_release_memory(nullptr, bytes), "endpoint");
    CHECK_REFUSED(tern_get_option(nullptr, "log", bytes, 64), "endpoint");
    CHECK_REFUSED(tern_set_option(nullptr, "log", "info"), "endpoint");
    CHECK_REFUSED(tern_get_stats(nullptr, nullptr, 0, &out.count), "endpoint");
    CHECK_LT(tern_rank(nullptr), 0);
    CHECK_LE(tern_size(nullptr), 0);
}

ON_EVERY_PATH(a_rank_out_of_range_is_refused) {
    pair.settle();
    for (const int rank : {-2, tern_size(pair.sender), INT32_MAX, INT32_MIN}) {
        const std::string name = std::to_string(rank);
        CHECK_REFUSED(tern_send(pair.sender, nullptr, 0, rank, 0, 0), name);
        CHECK_REFUSED(tern_isend(pair.sender, nullptr, 0, rank, 0, 0, nullptr, &out.request), name);
        CHECK_REFUSED(tern_recv(pair.receiver, nullptr, 0, rank, 0, 0, nullptr), name);
        CHECK_REFUSED(tern_irecv(pair.receiver, nullptr, 0, rank, 0, 0, nullptr, &out.request), name);
        CHECK_REFUSED(tern_iprobe(pair.receiver, rank, 0, 0, nullptr), name);
        CHECK_REFUSED(tern_improbe(pair.receiver, rank, 0, 0, &out.message, nullptr), name);
        CHECK_REFUSED(tern_get_peer_info(pair.receiver, rank, &out.info), name);
    }
    CHECK_REFUSED(tern_send(pair.sender, nullptr, 0, TERN_ANY_SOURCE, 0, 0), "-1");
    check_nothing_happened(pair);
}

ON_EVERY_PATH(a_bad_buffer_flag_or_handle_starts_nothing) {
    pair.settle();
    char* bytes = out.bytes.data();
    CHECK_REFUSED(tern_send(pair.sender, nullptr, 1, pair.to, 0, 0), "buffer");
    CHECK_REFUSED(tern_isend(pair.sender, nullptr, 1, pair.to, 0, 0, nullptr, &out.request), "buffer");
    CHECK_REFUSED(tern_recv(pair.receiver, nullptr, 1, pair.from, 0, 0, nullptr), "buffer");
    CHECK_REFUSED(tern_irecv(pair.receiver, nullptr, 1, pair.from, 0, 0, nullptr, &out.request), "buffer");
    CHECK_REFUSED(tern_send(pair.sender, bytes, 1, pair.to, 0, 1U << 30), "flag");
    CHECK_REFUSED(tern_isend(pair.sender, bytes, 1, pair.to, 0, 1U << 30, nullptr, &out.request), "flag");
    CHECK_REFUSED(tern_isend(pair.sender, bytes, 1, pair.to, 0, 0, nullptr, nullptr), "request");
    CHECK_REFUSED(tern_irecv(pair.receiver, bytes, 8, pair.from, 0, 0, nullptr, nullptr), "request");
    // What a negative count turns into.
    CHECK_REFUSED(tern_isend(pair.sender, bytes, SIZE_MAX - 7, pair.to, 0, 0, nullptr, &out.request),
                  "length");
    check_nothing_happened(pair);
}

ON_EVERY_PATH(a_refused_call_loses_no_message) {
    tern_endpoint_t* endpoint = pair.receiver;
    CHECK_OK(pair.sent(pair.isend(8)));
    pair.settle();
    CHECK_REFUSED(tern_improbe(endpoint, pair.from, 0, 0, nullptr, nullptr), "message");
    tern_message_t* message = nullptr;
    CHECK_REFUSED(tern_imrecv(endpoint, nullptr, 0, &message, nullptr, &out.request), "message");
    CHECK_OK(tern_improbe(endpoint, pair.from, 0, 0, &message, nullptr));

    Buffer& buffer = pair.buffer(8);
    tern_request_t* request = nullptr;
    CHECK_REFUSED(tern_imrecv(endpoint, nullptr, 8, &message, &buffer, &request), "buffer");
    CHECK_REFUSED(tern_imrecv(endpoint, buffer.data(), 8, &message, &buffer, nullptr), "request");
    CHECK_OK(tern_imrecv(endpoint, buffer.data(), 8, &message, &buffer, &request));
    CHECK_REFUSED(tern_wait_any(endpoint, 1, &request, nullptr, nullptr), "index");
    CHECK_REFUSED(tern_reap(endpoint, 1, 0, &out.status, nullptr), "count");
    CHECK_REFUSED(tern_ipeek(endpoint, nullptr, nullptr), "request");
    CHECK_OK(pair.received(request).result);
}

PAIR_CASE(a_missing_pointer_is_refused, "self") {
    tern_endpoint_t* endpoint = pair.sender;
    CHECK_REFUSED(tern_wait(endpoint, nullptr, nullptr), "request");
    CHECK_REFUSED(tern_test(endpoint, nullptr, nullptr), "request");
    CHECK_REFUSED(tern_wait_all(endpoint, 1, nullptr, nullptr), "request");
    CHECK_REFUSED(tern_wait_any(endpoint, 1, nullptr, &out.count, nullptr), "request");
    CHECK_REFUSED(tern_detach(endpoint, nullptr), "request");
    CHECK_REFUSED(tern_arm(endpoint, nullptr), "descriptor");
    CHECK_REFUSED(tern_get_address(endpoint, nullptr), "address");
    CHECK_REFUSED(tern_add_peer(endpoint, nullptr, &out.number), "address");
    CHECK_REFUSED(tern_get_peer_info(endpoint, 0, nullptr), "info");
    CHECK_REFUSED(tern_get_option(endpoint, nullptr, out.bytes.data(), 64), "name");
    CHECK_REFUSED(tern_get_option(endpoint, "log", nullptr, 64), "value");
    CHECK_REFUSED(tern_set_option(endpoint, nullptr, "info"), "name");
    CHECK_REFUSED(tern_set_option(endpoint, "log", nullptr), "value");
    CHECK_REFUSED(tern_get_stats(endpoint, nullptr, 1, &out.count), "stats");
    CHECK_REFUSED(tern_get_stats(endpoint, nullptr, 0, nullptr), "count");
    CHECK_REFUSED(tern_register_memory(endpoint, nullptr, 1), "buffer");
}

PAIR_CASE(an_option_is_never_cut_short_or_written_past_its_buffer, "self") {
    const Buffer buffer(4);
    char* value = reinterpret_cast<char*>(buffer.data());
    CHECK_EQ(tern_get_option(pair.sender, "transports", value, 3), TERN_ERR_ARGUMENT);
    CHECK(buffer.untouched_beyond(3));
    CHECK_OK(tern_get_option(pair.sender, "transports", value, 4));
    CHECK_EQ(std::string(value), "shm");
}
