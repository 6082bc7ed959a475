// Starting, cancelling and freeing requests, and reading and writing statuses.
#include "mpi/request.hpp"

#include "mpi/entry.hpp"

#include <algorithm>
#include <mutex>

namespace tern::mpi {

std::atomic<bool> receives_are_orphaned = false;

namespace {

// A freed, scattered receive that is unmatched at MPI_Finalize. Only tern_finalize can tell whether a message
// will come, and it leaves no status. So the message lands on a packed copy of what the buffer holds, which
// is right to unpack whatever the message's length.
struct LateReceive {
    Buffer buffer;
    TypeRef type;
    Source from;
    std::vector<std::byte> before;
    std::vector<std::byte> landing;

    void post() {
        before.resize(buffer.bytes);
        buffer.pack(before.data());
        landing = before;
        tern_request_t* request = nullptr;
        start_receive({landing.data(), landing.size()}, from, &request);
        check(tern_detach(endpoint, &request));
    }
};

struct Orphans {
    std::mutex mutex;
    std::vector<Transfer> receives;
    std::vector<LateReceive> late_receives;
    std::vector<Transfer> sends;
    std::size_t sends_after_sweep = 0;
};

// Never destroyed: a process that exits without MPI_Finalize must not wait for them.
Orphans& orphans() {
    static auto* const all = new Orphans;
    return *all;
}

void sweep(std::vector<Transfer>& transfers, std::int64_t timeout) {
    for (Transfer& transfer : transfers) {
        if (transfer.poll(timeout) && transfer.outcome().result < 0)
            abort_job(1, "a request that was freed has failed: " + failure_of(transfer.outcome()).message);
    }
    std::erase_if(transfers, [](const Transfer& transfer) { return !transfer.request(); });
}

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

template <int MPI_Status::*field>
void get_field(const MPI_Status* status, int* value) {
    required(value, "the result") = required(status, "status").*field;
}

template <int MPI_Status::*field>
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

void orphan(Transfer transfer) {
    if (!transfer.request()) return;
    if (!transfer.is_staged()) return transfer.detach();
    Orphans& all = orphans();
    const std::lock_guard lock(all.mutex);
    if (transfer.must_unpack()) {
        all.receives.push_back(std::move(transfer));
        receives_are_orphaned = true;
        return;
    }
    all.sends.push_back(std::move(transfer));
    if (all.sends.size() > 2 * all.sends_after_sweep) { // so that each costs constant time
        sweep(all.sends, 0);
        all.sends_after_sweep = all.sends.size();
    }
}

void deliver_orphaned_receives() {
    Orphans& all = orphans();
    const std::lock_guard lock(all.mutex);
    sweep(all.receives, 0);
    receives_are_orphaned = !all.receives.empty();
}

void finish_orphans() {
    Orphans& all = orphans();
    sweep(all.sends, TERN_FOREVER);
    deliver_orphaned_receives();
    // Withdrawn from the last and posted from the first, so that none takes an earlier one's message.
    std::ranges::sort(all.receives, std::greater{},
                      [](const Transfer& receive) { return receive.posting().order; });
    for (Transfer& receive : all.receives) {
        LateReceive late{receive.buffer(), receive.type(), receive.posting().from};
        receive.withdraw();
        if (receive.outcome().result == TERN_CANCELLED) all.late_receives.push_back(std::move(late));
    }
    deliver_orphaned_receives();
    std::ranges::reverse(all.late_receives);
    for (LateReceive& late : all.late_receives) late.post();
}

void deliver_late_receives() {
    for (const LateReceive& late : std::exchange(orphans().late_receives, {}))
        if (late.landing != late.before) late.buffer.unpack(late.landing);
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
        for (Transfer& transfer : request.transfers) orphan(std::move(transfer));
        delete &request;
    } else if (*handle != ALREADY_SENT) {
        tern_request_t* request = native(*handle);
        check(tern_detach(endpoint, &request));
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
