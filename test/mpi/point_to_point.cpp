// The standard's rules for sends, receives and requests. Each rank sends to the next in a ring.
#include "job.hpp"

#include <dlfcn.h>
#include <tern/tern.h>

#include <algorithm>
#include <array>
#include <climits>
#include <thread>

using namespace job;

namespace {

MPI_Request isend(const std::vector<int>& values, int tag, decltype(MPI_Isend)* call = MPI_Isend) {
    MPI_Request request = MPI_REQUEST_NULL;
    call(values.data(), static_cast<int>(values.size()), MPI_INT, next, tag, comm, &request);
    return request;
}

MPI_Request irecv(std::vector<int>& values, int tag, decltype(MPI_Irecv)* call = MPI_Irecv) {
    MPI_Request request = MPI_REQUEST_NULL;
    call(values.data(), static_cast<int>(values.size()), MPI_INT, previous, tag, comm, &request);
    return request;
}

MPI_Status wait(MPI_Request request) {
    MPI_Status status{};
    MPI_Wait(&request, &status);
    CHECK(request == MPI_REQUEST_NULL);
    return status;
}

std::vector<int> receive(int count, int tag) {
    std::vector<int> values(count);
    MPI_Recv(values.data(), count, MPI_INT, previous, tag, comm, MPI_STATUS_IGNORE);
    return values;
}

bool cancelled(const MPI_Status& status) {
    int flag = -1;
    MPI_Test_cancelled(&status, &flag);
    return flag != 0;
}

void check_status(const MPI_Status& status, int source, int tag, int count) {
    CHECK_EQ(status.MPI_SOURCE, source);
    CHECK_EQ(status.MPI_TAG, tag);
    CHECK_EQ(count_of(status), count);
    CHECK(!cancelled(status));
}

} // namespace

CASE(short_messages_do_not_pass_long_ones) {
    const std::array counts{long_count, 0, 1, long_count / 2, 7, 3000};
    std::vector<std::vector<int>> out;
    std::vector<MPI_Request> sends;
    for (const int count : counts)
        sends.push_back(isend(out.emplace_back(pattern(count, rank)), INT_MAX - count));
    for (const int count : counts) {
        std::vector<int> in(long_count, -1);
        MPI_Status status{.MPI_ERROR = 77};
        MPI_Recv(in.data(), long_count, MPI_INT, count % 2 ? previous : MPI_ANY_SOURCE, MPI_ANY_TAG, comm,
                 &status);
        check_status(status, previous, INT_MAX - count, count);
        CHECK_EQ(status.MPI_ERROR, 77);
        std::vector<int> expected = pattern(count, previous);
        expected.resize(long_count, -1);
        CHECK(in == expected);
    }
    MPI_Waitall(static_cast<int>(sends.size()), sends.data(), MPI_STATUSES_IGNORE);
    CHECK_EQ(std::ranges::count(sends, MPI_REQUEST_NULL), sends.size());
}

CASE(wildcards_do_not_catch_collectives_and_can_be_cancelled) {
    int value = rank;
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Irecv(&value, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, comm, &request);
    int total = 0;
    MPI_Allreduce(&size, &total, 1, MPI_INT, MPI_SUM, comm);
    MPI_Cancel(&request);
    CHECK(cancelled(wait(request)));
    CHECK_EQ(value, rank);
}

CASE(a_synchronous_send_waits_for_a_receive_not_a_probe) {
    MPI_Request request = isend({}, 1, MPI_Issend);
    MPI_Probe(previous, 1, comm, MPI_STATUS_IGNORE);
    MPI_Barrier(comm);
    int flag = -1;
    MPI_Test(&request, &flag, MPI_STATUS_IGNORE);
    CHECK_EQ(flag, 0);
    MPI_Barrier(comm);
    std::vector<int> in;
    const MPI_Request receiving = irecv(in, 1);
    wait(request);
    wait(receiving);
}

CASE(a_matched_probe_takes_its_message_out_of_matching) {
    const std::vector<int> first = pattern(long_count, rank);
    const std::vector<int> second = pattern(2, rank);
    std::array sends{isend(first, 5), isend(second, 5)};
    MPI_Status status{};
    MPI_Message message = MPI_MESSAGE_NULL;
    MPI_Probe(MPI_ANY_SOURCE, MPI_ANY_TAG, comm, &status);
    check_status(status, previous, 5, long_count);
    MPI_Mprobe(previous, 5, comm, &message, &status);
    check_status(status, previous, 5, long_count);
    CHECK(receive(2, 5) == pattern(2, previous));
    std::vector<int> in(2 * long_count);
    MPI_Datatype scattered = every_other_int(long_count);
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Imrecv(in.data(), 1, scattered, &message, &request);
    MPI_Type_free(&scattered);
    CHECK(message == MPI_MESSAGE_NULL);
    check_status(wait(request), previous, 5, long_count);
    CHECK_EQ(in[2 * long_count - 2], pattern(long_count, previous).back());
    MPI_Waitall(2, sends.data(), MPI_STATUSES_IGNORE);
}

CASE(the_null_process_answers_at_once) {
    MPI_Status status{};
    MPI_Message message = MPI_MESSAGE_NULL;
    int value = 3;
    MPI_Ssend(&value, 1, MPI_INT, MPI_PROC_NULL, 0, comm);
    MPI_Bsend(&value, 1, MPI_INT, MPI_PROC_NULL, 0, comm);
    MPI_Recv(&value, 1, MPI_INT, MPI_PROC_NULL, 4, comm, &status);
    check_status(status, MPI_PROC_NULL, MPI_ANY_TAG, 0);
    std::array<MPI_Request, 2> requests{};
    std::array<MPI_Status, 2> statuses{};
    MPI_Isend(&value, 1, MPI_INT, MPI_PROC_NULL, 4, comm, &requests[0]);
    MPI_Irecv(&value, 1, MPI_INT, MPI_PROC_NULL, 4, comm, &requests[1]);
    MPI_Waitall(2, requests.data(), statuses.data());
    check_status(statuses[1], MPI_PROC_NULL, MPI_ANY_TAG, 0);
    MPI_Mprobe(MPI_PROC_NULL, 4, comm, &message, &(status = {}));
    check_status(status, MPI_PROC_NULL, MPI_ANY_TAG, 0);
    CHECK(message == MPI_MESSAGE_NO_PROC);
    MPI_Mrecv(&value, 1, MPI_INT, &message, &(status = {}));
    check_status(status, MPI_PROC_NULL, MPI_ANY_TAG, 0);
    CHECK_EQ(value, 3);
}

CASE(null_and_inactive_requests_are_empty) {
    std::vector<int> in(1);
    std::array requests{MPI_REQUEST_NULL, irecv(in, 0, MPI_Recv_init)};
    MPI_Status status{};
    int index = 0;
    int flag = 0;
    for (MPI_Request& request : requests) {
        MPI_Wait(&request, &(status = {}));
        check_status(status, MPI_ANY_SOURCE, MPI_ANY_TAG, 0);
    }
    MPI_Waitany(2, requests.data(), &index, &status);
    CHECK_EQ(index, int{MPI_UNDEFINED});
    MPI_Testany(2, requests.data(), &(index = 0), &flag, &status);
    CHECK(flag && index == MPI_UNDEFINED);
    std::array<int, 2> indexes{};
    MPI_Waitsome(2, requests.data(), &(index = 0), indexes.data(), MPI_STATUSES_IGNORE);
    CHECK_EQ(index, int{MPI_UNDEFINED});
    MPI_Waitall(0, nullptr, &status);
    MPI_Request_free(&requests[1]);
}

CASE(testall_retires_all_or_nothing) {
    const std::vector<int> out = pattern(1, rank);
    std::vector<int> early(1);
    std::vector<int> late(1);
    std::array requests{irecv(early, 1), isend(out, 1), irecv(late, 2)};
    const auto before = requests;
    int flag = 0;
    while (!flag) MPI_Request_get_status(requests[0], &flag, MPI_STATUS_IGNORE);
    MPI_Testall(3, requests.data(), &flag, MPI_STATUSES_IGNORE);
    CHECK(!flag && requests == before);
    MPI_Barrier(comm);
    MPI_Rsend(out.data(), 1, MPI_INT, next, 2, comm);
    std::array<MPI_Status, 3> statuses{};
    while (!flag) MPI_Testall(3, requests.data(), &flag, statuses.data());
    check_status(statuses[0], previous, 1, 1);
    check_status(statuses[2], previous, 2, 1);
}

// Requests of every kind in one array: each must be reported exactly once, by every way of asking.
CASE(any_and_some_take_every_kind_of_request) {
    constexpr int kinds = 8;
    const std::vector<int> small = pattern(1, rank);
    const std::vector<int> large = pattern(long_count, rank);
    MPI_Datatype scattered = every_other_int(long_count);
    for (int way = 0; way < 4; ++way) {
        std::vector<int> plain(1);
        std::vector<int> repeated(1);
        std::vector<int> spread(2 * long_count);
        std::vector<int> swapped = large;
        std::array<MPI_Request, kinds> requests{irecv(plain, 0), isend(small, 0),
                                                irecv(repeated, 1, MPI_Recv_init),
                                                isend(small, 1, MPI_Ssend_init), isend(large, 2)};
        MPI_Startall(2, &requests[2]);
        MPI_Irecv(spread.data(), 1, scattered, previous, 2, comm, &requests[5]);
        MPI_Isendrecv_replace(swapped.data(), long_count, MPI_INT, next, 3, previous, 3, comm, &requests[6]);
        MPI_Irecv(nullptr, 0, MPI_DATATYPE_NULL, MPI_PROC_NULL, 0, comm, &requests[7]);
        std::array<int, kinds> reports{};
        for (int count = 0; count != MPI_UNDEFINED;) {
            std::array<int, kinds> indexes{};
            std::array<MPI_Status, kinds> statuses{};
            count = 1;
            if (way == 0) MPI_Waitany(kinds, requests.data(), indexes.data(), statuses.data());
            if (way == 1) MPI_Testany(kinds, requests.data(), indexes.data(), &count, statuses.data());
            if (way == 2) MPI_Waitsome(kinds, requests.data(), &count, indexes.data(), statuses.data());
            if (way == 3) MPI_Testsome(kinds, requests.data(), &count, indexes.data(), statuses.data());
            if (count == 1 && indexes[0] == MPI_UNDEFINED) break;
            for (int i = 0; i < count; ++i) {
                ++reports.at(indexes[i]);
                if (indexes[i] == 5 || indexes[i] == 6)
                    check_status(statuses[i], previous, indexes[i] - 3, long_count);
            }
        }
        CHECK_EQ(std::ranges::count(reports, 1), kinds);
        CHECK(plain == pattern(1, previous) && repeated == plain && swapped == pattern(long_count, previous));
        CHECK_EQ(spread[2 * long_count - 2], swapped.back());
        MPI_Request_free(&requests[2]);
        MPI_Request_free(&requests[3]);
    }
    MPI_Type_free(&scattered);
}

CASE(a_persistent_request_outlives_its_type_and_communicator) {
    MPI_Comm copy = MPI_COMM_NULL;
    MPI_Comm_dup(comm, &copy);
    MPI_Datatype scattered = every_other_int(2);
    std::vector<int> out(3);
    std::vector<int> in(3, -1);
    std::array<MPI_Request, 2> requests{};
    MPI_Send_init(out.data(), 1, scattered, next, 0, copy, &requests[0]);
    MPI_Recv_init(in.data(), 1, scattered, previous, 0, copy, &requests[1]);
    MPI_Type_free(&scattered);
    MPI_Comm_free(&copy);
    for (int round = 0; round < 3; ++round) {
        std::ranges::fill(out, round + rank);
        MPI_Startall(2, requests.data());
        MPI_Waitall(2, requests.data(), MPI_STATUSES_IGNORE);
        CHECK(in == std::vector{round + previous, -1, round + previous});
    }
    for (MPI_Request& request : requests) MPI_Request_free(&request);
}

CASE(a_freed_receive_still_delivers) {
    std::vector<int> in(3, -1);
    MPI_Datatype scattered = every_other_int(2);
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Irecv(in.data(), 1, scattered, previous, 0, comm, &request);
    MPI_Request_free(&request);
    MPI_Type_free(&scattered);
    const std::vector<int> out{4, 5};
    MPI_Send(out.data(), 2, MPI_INT, next, 0, comm);
    MPI_Sendrecv(nullptr, 0, MPI_INT, next, 0, nullptr, 0, MPI_INT, previous, 0, comm, MPI_STATUS_IGNORE);
    CHECK(in == std::vector{4, -1, 5});
}

CASE(truncation_is_the_receivers_error_and_writes_no_further) {
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN); // and not MPI_COMM_SELF's, which must not be used
    for (const int count : {8, long_count}) {
        const std::vector<int> out = pattern(count, rank);
        std::vector<int> expected = pattern(4, previous);
        expected.resize(count, -1);
        std::vector<int> in(count, -1);
        MPI_Status status{};
        CHECK_REFUSED(MPI_Sendrecv(out.data(), count, MPI_INT, next, 1, in.data(), 4, MPI_INT, previous, 1,
                                   comm, &status),
                      MPI_ERR_TRUNCATE,
                      fmt::format("sent {} bytes with tag 1, but the buffer holds only 16", 4 * count));
        check_status(status, previous, 1, 4);
        CHECK(in == expected);

        std::array requests{isend(out, 2), MPI_REQUEST_NULL};
        std::array<MPI_Status, 2> statuses{{{.MPI_ERROR = 77}}};
        MPI_Irecv(in.data(), 4, MPI_INT, previous, 2, comm, &requests[1]);
        CHECK_EQ(MPI_Waitall(2, requests.data(), statuses.data()), int{MPI_ERR_IN_STATUS});
        CHECK(statuses[0].MPI_ERROR == MPI_SUCCESS && statuses[1].MPI_ERROR == MPI_ERR_TRUNCATE);

        const MPI_Request sending = isend(out, 3);
        MPI_Message message = MPI_MESSAGE_NULL;
        MPI_Mprobe(previous, 3, comm, &message, MPI_STATUS_IGNORE);
        CHECK_EQ(MPI_Mrecv(in.data(), 4, MPI_INT, &message, MPI_STATUS_IGNORE), int{MPI_ERR_TRUNCATE});
        wait(sending);
        CHECK(in == expected);
    }
}

CASE(a_buffered_send_is_local_and_needs_room) {
    return_errors();
    std::vector<int> out = pattern(long_count, rank);
    const auto bsend = [&] { return MPI_Bsend(out.data(), long_count, MPI_INT, next, 0, comm); };
    CHECK_REFUSED(bsend(), MPI_ERR_BUFFER, "MPI_Buffer_attach");
    std::vector<char> room(long_count * sizeof(int) + MPI_BSEND_OVERHEAD);
    MPI_Buffer_attach(room.data(), static_cast<int>(room.size()));
    CHECK_EQ(bsend(), int{MPI_SUCCESS});
    out.assign(2 * long_count, 0);
    CHECK_REFUSED(MPI_Bsend(out.data(), 2 * long_count, MPI_INT, next, 0, comm), MPI_ERR_BUFFER,
                  "do not fit");
    MPI_Barrier(comm);
    CHECK(receive(long_count, 0) == pattern(long_count, previous));
    void* address = nullptr;
    int bytes = 0;
    MPI_Buffer_detach(&address, &bytes);
    CHECK(address == room.data() && bytes == std::ssize(room));

    MPI_Comm_attach_buffer(comm, MPI_BUFFER_AUTOMATIC, 0);
    for (int i = 0; i < 3; ++i) CHECK_EQ(bsend(), int{MPI_SUCCESS});
    MPI_Request flush = MPI_REQUEST_NULL;
    MPI_Comm_iflush_buffer(comm, &flush);
    for (int i = 0; i < 3; ++i) CHECK_EQ(receive(long_count, 0).back(), 0);
    wait(flush);
}

CASE(bad_arguments_are_named) {
    return_errors();
    int value = 0;
    MPI_Request request = nullptr;
    MPI_Datatype uncommitted = MPI_DATATYPE_NULL;
    MPI_Type_contiguous(1, MPI_INT, &uncommitted);
    CHECK_REFUSED(MPI_Send(&value, -1, MPI_INT, 0, 0, comm), MPI_ERR_COUNT, "MPI_Send: invalid count");
    CHECK_REFUSED(MPI_Send_c(&value, INT64_MAX, MPI_INT, 0, 0, comm), MPI_ERR_COUNT, "does not fit");
    CHECK_REFUSED(MPI_Send(nullptr, 1, MPI_INT, 0, 0, comm), MPI_ERR_BUFFER, "null pointer");
    CHECK_REFUSED(MPI_Send(&value, 1, MPI_DATATYPE_NULL, 0, 0, comm), MPI_ERR_TYPE, "MPI_DATATYPE_NULL");
    CHECK_REFUSED(MPI_Send(&value, 1, uncommitted, 0, 0, comm), MPI_ERR_TYPE, "MPI_Type_commit");
    CHECK_REFUSED(MPI_Send(&value, 1, MPI_INT, MPI_ANY_SOURCE, 0, comm), MPI_ERR_RANK, "destination is -1");
    CHECK_REFUSED(MPI_Send(&value, 1, MPI_INT, 0, MPI_ANY_TAG, comm), MPI_ERR_TAG, "negative");
    CHECK_REFUSED(MPI_Send(&value, 1, MPI_INT, 0, 0, MPI_COMM_NULL), MPI_ERR_COMM, "MPI_COMM_NULL");
    CHECK_REFUSED(MPI_Irecv(&value, 1, MPI_INT, size, 0, comm, &request), MPI_ERR_RANK, "source");
    CHECK_REFUSED(MPI_Irecv(&value, 1, MPI_INT, 0, -7, comm, &request), MPI_ERR_TAG, "-7");
    CHECK_REFUSED(MPI_Irecv(&value, 1, MPI_INT, 0, 0, comm, nullptr), MPI_ERR_ARG, "request");
    CHECK_REFUSED(MPI_Wait(&request, MPI_STATUS_IGNORE), MPI_ERR_REQUEST, "never started");
    CHECK_REFUSED(MPI_Waitall(1, &request, MPI_STATUSES_IGNORE), MPI_ERR_REQUEST, "never started");
    CHECK_REFUSED(MPI_Bcast(&value, 1, MPI_INT, size, comm), MPI_ERR_ROOT, "root");
    CHECK_REFUSED(MPI_Allreduce(&value, &value, 1, MPI_INT, MPI_SUM, comm), MPI_ERR_BUFFER, "MPI_IN_PLACE");
    CHECK_REFUSED(MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_FLOAT, MPI_BAND, comm), MPI_ERR_OP, "MPI_FLOAT");
    CHECK_REFUSED(MPI_Ibarrier(comm, &request), MPI_ERR_UNSUPPORTED_OPERATION, "MPI_Ibarrier");
    CHECK_CONTAINS(text_of(MPI_ERR_UNSUPPORTED_OPERATION), "FI_PROVIDER=tern");
    MPI_Type_free(&uncommitted);
}

CASE(threads_make_and_use_communicators_at_once) {
    std::array<MPI_Comm, 3> parents{};
    for (MPI_Comm& parent : parents) MPI_Comm_dup(comm, &parent);
    std::vector<std::jthread> threads;
    for (int thread = 0; thread < 3; ++thread) {
        threads.emplace_back([&, thread] {
            for (int round = 0; round < 10; ++round) {
                MPI_Comm own = MPI_COMM_NULL;
                MPI_Comm_dup(parents[thread], &own);
                const int count = round == 0 ? long_count : round;
                std::vector<int> values = pattern(count, rank * 3 + thread);
                MPI_Sendrecv_replace(values.data(), count, MPI_INT, next, 0, MPI_ANY_SOURCE, MPI_ANY_TAG, own,
                                     MPI_STATUS_IGNORE);
                CHECK(values == pattern(count, previous * 3 + thread));
                MPI_Comm_free(&own);
            }
            MPI_Comm_free(&parents[thread]);
        });
    }
}

CASE(a_failed_start_goes_to_its_communicators_handler) {
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    const std::vector<int> out(1);
    MPI_Request request = isend(out, 0, MPI_Bsend_init);
    CHECK_REFUSED(MPI_Start(&request), MPI_ERR_BUFFER, "MPI_Buffer_attach");
    MPI_Request_free(&request);
}

CASE(a_freed_communicators_handler_serves_its_requests) {
    MPI_Comm copy = MPI_COMM_NULL;
    MPI_Comm_dup(comm, &copy);
    MPI_Comm_set_errhandler(copy, MPI_ERRORS_RETURN);
    const std::vector<int> out(2);
    int in = 0;
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Irecv(&in, 1, MPI_INT, previous, 0, copy, &request);
    MPI_Send(out.data(), 2, MPI_INT, next, 0, copy);
    MPI_Comm_free(&copy);
    CHECK_REFUSED(MPI_Wait(&request, MPI_STATUS_IGNORE), MPI_ERR_TRUNCATE, "holds only 4");
}

// A send that is held for packing leaves at the next native wait. Only a clock could tell otherwise that
// there was none, so this counts them.
static thread_local int native_waits = 0;

extern "C" [[gnu::visibility("default")]] tern_result_t
tern_wait_all(tern_endpoint_t* endpoint, size_t count, tern_request_t** requests, tern_status_t* statuses) {
    static const auto real = reinterpret_cast<decltype(&tern_wait_all)>(dlsym(RTLD_NEXT, "tern_wait_all"));
    ++native_waits;
    return real(endpoint, count, requests, statuses);
}

CASE(an_exchange_with_no_source_does_not_hold_its_send) {
    const int before = native_waits;
    MPI_Sendrecv(&rank, 1, MPI_INT, next, 0, nullptr, 0, MPI_INT, MPI_PROC_NULL, 0, comm, MPI_STATUS_IGNORE);
    CHECK_GT(native_waits, before);
    CHECK_EQ(receive(1, 0).front(), previous);
}
