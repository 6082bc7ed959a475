// Starting, cancelling and freeing requests, and reading and writing statuses.
#include "mpi/request.hpp"

#include "mpi/entry.hpp"

namespace tern::mpi {
namespace {

MPI_Request& live(MPI_Request* handle) {
    if (is_predefined(required(handle, "request")) && *handle != ALREADY_SENT)
        fail(MPI_ERR_REQUEST, "the request is null");
    return *handle;
}

MPI_Count length_of(const MPI_Status* status) {
    MPI_Count bytes = 0;
    std::memcpy(&bytes, required(status, "status").MPI_internal, sizeof bytes);
    return bytes;
}

template <int MPI_Status::* field>
void get_field(const MPI_Status* status, int* value) {
    required(value, "the result") = required(status, "status").*field;
}

template <int MPI_Status::* field>
void set_field(MPI_Status* status, int value) {
    required(status, "status").*field = value;
}

} // namespace

Transfer* Request::first_incomplete() {
    for (Transfer& transfer : transfers)
        if (transfer.request()) return &transfer;
    return nullptr;
}

bool Request::poll(std::int64_t timeout) {
    for (Transfer& transfer : transfers)
        if (!transfer.poll(timeout)) return false;
    return true;
}

Outcome Request::outcome() const {
    for (const Transfer& transfer : transfers)
        if (transfer.outcome().result < 0) return transfer.outcome();
    return transfers.empty() ? empty_outcome : transfers.front().outcome();
}

MPI_FUNCTION(Start, MPI_Request* handle) {
    Request* request = Request::owns(live(handle)) ? &Request::of(*handle) : nullptr;
    if (!request || !request->start) fail(MPI_ERR_REQUEST, "the request is not persistent");
    if (request->active) fail(MPI_ERR_REQUEST, "the request is already active");
    request->start(*request);
    request->active = true;
}

MPI_FUNCTION(Startall, int count, MPI_Request* handles) {
    for (MPI_Request& handle : array(handles, count, "the requests")) do_Start(&handle);
}

// Of an exchange, only the receive is cancelled, since a status can report on only one.
MPI_FUNCTION(Cancel, MPI_Request* handle) {
    if (live(handle) == ALREADY_SENT) return;
    tern_request_t* target = native(*handle);
    if (Request::owns(*handle)) {
        const std::vector<Transfer>& transfers = Request::of(*handle).transfers;
        target = transfers.empty() ? nullptr : transfers.front().request();
    }
    if (target) check(tern_cancel(endpoint, target));
}

MPI_FUNCTION(Request_free, MPI_Request* handle) {
    if (Request::owns(live(handle))) {
        Request& request = Request::of(*handle);
        for (Transfer& transfer : request.transfers) transfer.orphan();
        delete &request;
    } else if (*handle != ALREADY_SENT) {
        orphan(native(*handle));
    }
    *handle = MPI_REQUEST_NULL;
}

MPI_FUNCTION(Test_cancelled, const MPI_Status* status, int* flag) {
    required(flag, "flag") = required(status, "status").MPI_internal[cancelled_word];
}

MPI_FUNCTION(Status_set_cancelled, MPI_Status* status, int flag) {
    required(status, "status").MPI_internal[cancelled_word] = flag != 0;
}

MPI_SIZED_FUNCTION(Get_count, const MPI_Status* status, MPI_Datatype type, auto* count) {
    const MPI_Count bytes = length_of(status);
    const MPI_Count size = datatype(type).map->size;
    required(count, "count") = size == 0 ? 0 : int{MPI_UNDEFINED};
    if (size > 0 && bytes % size == 0) store_or_undefined(*count, bytes / size);
}

MPI_SIZED_FUNCTION(Get_elements, const MPI_Status* status, MPI_Datatype type, auto* count) {
    store_or_undefined(required(count, "count"), datatype(type).map->scalars_in(length_of(status)));
}

MPI_SIZED_FUNCTION(Status_set_elements, MPI_Status* status, MPI_Datatype type, MPI_Count count) {
    set_length(required(status, "status"), datatype(type).map->bytes_in(not_negative(count, "the count")));
}

MPI_ENTRY(Get_elements_x, do_Get_elements, 3)
MPI_ENTRY(Status_set_elements_x, do_Status_set_elements, 3)
MPI_ENTRY(Status_get_source, get_field<&MPI_Status::MPI_SOURCE>, 2)
MPI_ENTRY(Status_get_tag, get_field<&MPI_Status::MPI_TAG>, 2)
MPI_ENTRY(Status_get_error, get_field<&MPI_Status::MPI_ERROR>, 2)
MPI_ENTRY(Status_set_source, set_field<&MPI_Status::MPI_SOURCE>, 2)
MPI_ENTRY(Status_set_tag, set_field<&MPI_Status::MPI_TAG>, 2)
MPI_ENTRY(Status_set_error, set_field<&MPI_Status::MPI_ERROR>, 2)

} // namespace tern::mpi
