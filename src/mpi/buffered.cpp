// An attached buffer is only a quota: the copies are on the heap, so fragmentation never refuses a send.
#include "mpi/buffered.hpp"

#include "mpi/entry.hpp"
#include "mpi/request.hpp"

#include <map>
#include <mutex>

namespace tern::mpi {
namespace {

struct Quota {
    void* address;
    MPI_Count size;
    MPI_Count used = 0;
    std::size_t count_after_sweep = 0;
    std::vector<Transfer> sends;

    [[nodiscard]] bool has_room(MPI_Count bytes) const {
        return address == MPI_BUFFER_AUTOMATIC || bytes <= size - used;
    }

    void sweep() {
        for (Transfer& send : sends)
            if (send.poll(0)) used -= static_cast<MPI_Count>(send.bytes());
        Outcome failed = empty_outcome;
        count_after_sweep = sends.size() - std::erase_if(sends, [&](const Transfer& send) {
                                if (send.outcome().result < 0) failed = send.outcome();
                                return !send.request();
                            });
        conclude(failed, MPI_STATUS_IGNORE);
    }
};

constexpr Context whole_process = 1; // no communicator's

std::mutex mutex; // guards the quotas; never held during a wait

// Never destroyed: a process that exits without MPI_Finalize must not wait for the sends.
std::map<Context, Quota>& quotas() {
    static auto* const all = new std::map<Context, Quota>;
    return *all;
}

void attach(Context owner, void* address, MPI_Count size) {
    require_running();
    if (address == MPI_BUFFER_AUTOMATIC) size = 0;
    contiguous_buffer(address, not_negative(size, "the size", MPI_ERR_ARG));
    const std::lock_guard lock(mutex);
    if (!quotas().emplace(owner, Quota{address, size}).second)
        fail(MPI_ERR_BUFFER, "a buffer is already attached");
}

std::unique_ptr<Request> start_flush(Context owner) {
    auto request = std::make_unique<Request>();
    const std::lock_guard lock(mutex);
    if (const auto found = quotas().find(owner); found != quotas().end()) {
        request->transfers.swap(found->second.sends);
        found->second.used = 0;
    }
    return request;
}

void flush(Context owner) {
    const std::unique_ptr<Request> request = start_flush(owner);
    request->poll(TERN_FOREVER);
    conclude(request->outcome(), MPI_STATUS_IGNORE);
}

void iflush(Context owner, MPI_Request* handle) {
    required(handle, "request");
    *handle = Request::publish(start_flush(owner));
}

void detach(Context owner, void* address, auto* size) {
    required(static_cast<void**>(address), "buffer_addr") = nullptr;
    required(size, "size") = 0;
    flush(owner);
    const std::lock_guard lock(mutex);
    if (auto quota = quotas().extract(owner)) {
        *static_cast<void**>(address) = quota.mapped().address;
        store_or_undefined(*size, quota.mapped().size);
        for (Transfer& send : quota.mapped().sends) send.orphan(); // another thread's
    }
}

} // namespace

void buffered_send(const Buffer& from, const Destination& to) {
    if (to.peer == MPI_PROC_NULL) return;
    const std::lock_guard lock(mutex);
    auto found = quotas().find(to.home);
    if (found == quotas().end()) found = quotas().find(whole_process);
    if (found == quotas().end()) fail(MPI_ERR_BUFFER, "no buffer has been attached with MPI_Buffer_attach");
    Quota& quota = found->second;
    const auto bytes = static_cast<MPI_Count>(from.bytes);
    if (!quota.has_room(bytes) || quota.sends.size() > 2 * quota.count_after_sweep) quota.sweep();
    if (!quota.has_room(bytes))
        fail(MPI_ERR_BUFFER, "{} bytes do not fit in the attached buffer, where {} of {} are free", bytes,
             quota.size - quota.used, quota.size);
    quota.sends.emplace_back(from, to, Copy::always);
    quota.used += bytes;
    flush_sends();
}

void drop_attached_buffer(Context communicator) {
    const std::lock_guard lock(mutex);
    if (auto quota = quotas().extract(communicator))
        for (Transfer& send : quota.mapped().sends) send.orphan();
}

void finish_buffered_sends() {
    while (!quotas().empty()) drop_attached_buffer(quotas().begin()->first);
}

MPI_SIZED_FUNCTION(Buffer_attach, void* address, MPI_Count size) { attach(whole_process, address, size); }

MPI_SIZED_FUNCTION(Buffer_detach, void* address, auto* size) { detach(whole_process, address, size); }

static void flush_process() { flush(whole_process); }
MPI_ENTRY(Buffer_flush, flush_process, 0)

MPI_FUNCTION(Buffer_iflush, MPI_Request* request) { iflush(whole_process, request); }

MPI_SIZED_FUNCTION(Comm_attach_buffer, MPI_Comm comm, void* address, MPI_Count size) {
    attach(communicator(comm).context, address, size);
}

MPI_SIZED_FUNCTION(Comm_detach_buffer, MPI_Comm comm, void* address, auto* size) {
    detach(communicator(comm).context, address, size);
}

MPI_FUNCTION(Comm_flush_buffer, MPI_Comm comm) { flush(communicator(comm).context); }

MPI_FUNCTION(Comm_iflush_buffer, MPI_Comm comm, MPI_Request* request) {
    iflush(communicator(comm).context, request);
}

} // namespace tern::mpi
