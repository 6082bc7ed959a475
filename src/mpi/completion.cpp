// Every form of wait, test and get_status.
#include "mpi/entry.hpp"
#include "mpi/request.hpp"

#include <algorithm>

namespace tern::mpi {
namespace {

using Handles = std::span<MPI_Request>;
using Outcomes = Scratch<Outcome, 64>;

bool is_native(MPI_Request handle) { return !is_predefined(handle) && !Request::owns(handle); }

// Whether a handle is one of the two constants. Any other small number is an error.
bool is_constant(MPI_Request handle) {
    if (!is_predefined(handle)) return false;
    if (handle == ALREADY_SENT || handle == MPI_REQUEST_NULL) return true;
    fail(MPI_ERR_REQUEST, "the request is not valid: it was never started");
}

bool is_active(MPI_Request handle) {
    if (is_constant(handle)) return handle == ALREADY_SENT;
    return !Request::owns(handle) || Request::of(handle).active;
}

// Leaves the request as it is. The result is TERN_PENDING if it is not complete.
Outcome peek(MPI_Request handle, std::int64_t timeout = 0) {
    if (is_native(handle)) {
        Outcome outcome;
        obtain(outcome, [&] { return tern_get_status(endpoint, native(handle), &outcome); });
        return outcome;
    }
    if (!is_active(handle) || handle == ALREADY_SENT) return empty_outcome;
    Request& request = Request::of(handle);
    return request.poll(timeout) ? request.outcome() : Outcome{.result = TERN_PENDING};
}

bool is_complete(MPI_Request handle) { return peek(handle).result != TERN_PENDING; }

// For a request that is complete, and whose native ones have been retired.
void release(MPI_Request& handle) {
    if (Request::owns(handle)) {
        Request& request = Request::of(handle);
        request.transfers.clear();
        request.active = false;
        if (request.start) return;
        delete &request;
    }
    handle = MPI_REQUEST_NULL;
}

[[gnu::noinline]] bool retire_other(MPI_Request& handle, std::int64_t timeout, Outcome& outcome) {
    flush_sends();
    outcome = peek(handle, timeout);
    if (outcome.result == TERN_PENDING) return false;
    release(handle);
    return true;
}

// Whether the request was complete.
[[gnu::always_inline]] inline bool retire(MPI_Request& handle, std::int64_t timeout, Outcome& outcome) {
    const bool is_sent = handle == ALREADY_SENT;
    if (!is_sent && !is_native(handle)) [[unlikely]]
        return retire_other(handle, timeout, outcome);
    tern_request_t* request = is_sent ? nullptr : native(handle);
    if (!obtain(outcome, [&] { return tern_wait_for(endpoint, &request, timeout, &outcome); })) return false;
    handle = MPI_REQUEST_NULL;
    return true;
}

// The error fields are written only when the call returns MPI_ERR_IN_STATUS.
void conclude_all(std::span<const Outcome> outcomes, MPI_Status* statuses) {
    const Outcome* failed = nullptr;
    for (std::size_t i = 0; i < outcomes.size(); ++i) {
        if (statuses) describe(outcomes[i], &statuses[i]);
        if (outcomes[i].result < 0 && !failed) failed = &outcomes[i];
    }
    if (!failed) return;
    for (std::size_t i = 0; statuses && i < outcomes.size(); ++i)
        statuses[i].MPI_ERROR = error_class(outcomes[i].result);
    Failure failure = failure_of(*failed);
    failure.code = MPI_ERR_IN_STATUS;
    throw failure;
}

// ---- All ----

enum class Mix { complete, native, both, other };

[[gnu::always_inline]] inline Mix mix_of(Handles handles) {
    std::uintptr_t bits = 0;
    std::uintptr_t borrows = 0; // its top bit is set by any handle that is predefined
#pragma omp simd reduction(| : bits, borrows)
    for (std::size_t i = 0; i < handles.size(); ++i) { // NOLINT(modernize-loop-convert): omp simd
        bits |= number(handles[i]);
        borrows |= number(handles[i]) - first_object_address;
    }
    if (bits == number(ALREADY_SENT)) return Mix::complete;
    if (bits < first_object_address || (bits & Request::mark) != 0) return Mix::other;
    return static_cast<std::intptr_t>(borrows) < 0 ? Mix::both : Mix::native;
}

// Lends the program's own array to one native call.
[[gnu::always_inline]] inline tern_result_t wait_in_place(Handles handles, Mix mix, Outcome* outcomes) {
    if (mix == Mix::both || (mix == Mix::complete && outcomes)) {
        for (MPI_Request& handle : handles)
            if (is_constant(handle)) handle = nullptr;
    }
    const std::size_t count = mix == Mix::complete && !outcomes ? 0 : handles.size();
    const tern_result_t result = tern_wait_all(endpoint, count, native(handles.data()), outcomes);
#pragma omp simd
    for (std::size_t i = 0; i < handles.size(); ++i) // NOLINT(modernize-loop-convert): omp simd
        handles[i] = MPI_REQUEST_NULL;
    return result;
}

void wait_all_with_outcomes(Handles handles, Mix mix, MPI_Status* statuses) {
    Outcomes outcomes(handles.size());
    if (mix == Mix::other) {
        for (std::size_t i = 0; i < handles.size(); ++i) retire(handles[i], TERN_FOREVER, outcomes[i]);
    } else {
        outcomes[0].result = TERN_PENDING;
        const tern_result_t result = wait_in_place(handles, mix, outcomes.data());
        if (outcomes[0].result == TERN_PENDING) fail(result);
    }
    conclude_all({outcomes.data(), handles.size()}, statuses);
}

[[gnu::always_inline]] inline void wait_all(Handles handles, MPI_Status* statuses) {
    const Mix mix = mix_of(handles);
    const bool needs_outcomes =
        statuses || mix == Mix::other ||
        (mix != Mix::complete && !every_error_is_fatal.load(std::memory_order_relaxed));
    if (needs_outcomes) return wait_all_with_outcomes(handles, mix, statuses);
    check(wait_in_place(handles, mix, nullptr));
}

// ---- Any and some ----

// Retires the complete requests of an array one by one, from the first.
class Harvest {
public:
    explicit Harvest(Handles handles) : handles_(handles), natives_(handles.size()) {
        for (std::size_t i = 0; i < handles.size(); ++i) {
            natives_[i] = is_active(handles[i]) ? awaited(handles[i]) : nullptr;
            any_active_ = any_active_ || is_active(handles[i]);
        }
    }

    [[nodiscard]] bool any_active() const { return any_active_; }

    // The index of the request that it retired, or MPI_UNDEFINED.
    int next(std::int64_t timeout, Outcome& outcome) {
        for (;;) {
            while (ready_ < handles_.size() &&
                   (ready_ < first_ || natives_[ready_] || !is_active(handles_[ready_])))
                ++ready_;
            const bool has_ready = ready_ < handles_.size();
            std::size_t index = ready_ - first_;
            obtain(outcome, [&] {
                return tern_wait_any_for(endpoint, index, natives_.data() + first_, has_ready ? 0 : timeout,
                                         &index, &outcome);
            });
            index += first_;
            if (outcome.result == TERN_PENDING || index == ready_) {
                if (!has_ready) return MPI_UNDEFINED;
                index = ready_;
                outcome = peek(handles_[index]);
            } else if (Request::owns(handles_[index])) {
                Request& request = Request::of(handles_[index]);
                request.first_incomplete()->finish(outcome);
                if ((natives_[index] = awaited(handles_[index]))) continue;
                outcome = request.outcome();
            }
            release(handles_[index]);
            first_ = index + 1;
            return static_cast<int>(index);
        }
    }

private:
    // The native request that an active one is waiting for, if any.
    static tern_request_t* awaited(MPI_Request handle) {
        if (!Request::owns(handle)) return handle == ALREADY_SENT ? nullptr : native(handle);
        const Transfer* transfer = Request::of(handle).first_incomplete();
        return transfer ? transfer->request() : nullptr;
    }

    Handles handles_;
    Scratch<tern_request_t*, 256> natives_;
    bool any_active_ = false;
    std::size_t first_ = 0; // those before it have been passed over
    std::size_t ready_ = 0; // the first that needs no native wait; only natives before it can come sooner
};

void retire_any(Handles handles, std::int64_t timeout, int* index, int* flag, MPI_Status* status) {
    required(index, "index") = MPI_UNDEFINED;
    required(flag, "flag") = true;
    Harvest harvest(handles);
    Outcome outcome = empty_outcome;
    if (harvest.any_active()) {
        *index = harvest.next(timeout, outcome);
        *flag = *index != MPI_UNDEFINED;
    }
    if (*flag) conclude(outcome, status);
}

template <std::int64_t timeout>
void retire_some(int count, MPI_Request* handles, int* found, int* indexes, MPI_Status* statuses) {
    required(found, "outcount") = MPI_UNDEFINED;
    array(indexes, count, "the indices");
    Harvest harvest(array(handles, count, "the requests"));
    if (!harvest.any_active()) return;
    Outcomes outcomes(count);
    for (*found = 0; *found < count; ++*found) {
        const int index = harvest.next(*found == 0 ? timeout : 0, outcomes[*found]);
        if (index == MPI_UNDEFINED) break;
        indexes[*found] = index;
    }
    conclude_all({outcomes.data(), static_cast<std::size_t>(*found)}, statuses);
}

// Gives the outcomes of at most `limit` complete requests; `found` is MPI_UNDEFINED if none is active.
std::vector<Outcome> peek_some(std::span<const MPI_Request> handles, std::size_t limit, int& found,
                               int* indexes) {
    flush_sends();
    std::vector<Outcome> outcomes;
    for (std::size_t i = 0; i < handles.size() && outcomes.size() < limit; ++i) {
        if (!is_active(handles[i]) || !is_complete(handles[i])) continue;
        indexes[outcomes.size()] = static_cast<int>(i);
        outcomes.push_back(peek(handles[i]));
    }
    found = std::ranges::any_of(handles, is_active) ? static_cast<int>(outcomes.size()) : MPI_UNDEFINED;
    return outcomes;
}

} // namespace

MPI_FUNCTION(Wait, MPI_Request* request, MPI_Status* status) {
    Outcome outcome;
    retire(required(request, "request"), TERN_FOREVER, outcome);
    conclude(outcome, status);
}

MPI_FUNCTION(Test, MPI_Request* request, int* flag, MPI_Status* status) {
    required(flag, "flag");
    Outcome outcome;
    if ((*flag = retire(required(request, "request"), 0, outcome))) conclude(outcome, status);
}

MPI_FUNCTION(Waitall, int count, MPI_Request* requests, MPI_Status* statuses) {
    wait_all(array(requests, count, "the requests"), statuses);
}

MPI_FUNCTION(Testall, int count, MPI_Request* requests, int* flag, MPI_Status* statuses) {
    const Handles handles = array(requests, count, "the requests");
    if ((required(flag, "flag") = std::ranges::all_of(handles, is_complete))) wait_all(handles, statuses);
}

MPI_FUNCTION(Waitany, int count, MPI_Request* requests, int* index, MPI_Status* status) {
    int flag = 0;
    retire_any(array(requests, count, "the requests"), TERN_FOREVER, index, &flag, status);
}

MPI_FUNCTION(Testany, int count, MPI_Request* requests, int* index, int* flag, MPI_Status* status) {
    retire_any(array(requests, count, "the requests"), 0, index, flag, status);
}

MPI_ENTRY(Waitsome, retire_some<TERN_FOREVER>, 5)
MPI_ENTRY(Testsome, retire_some<0>, 5)

MPI_FUNCTION(Request_get_status_any, int count, const MPI_Request* requests, int* index, int* flag,
             MPI_Status* status) {
    int found = 0;
    required(index, "index") = MPI_UNDEFINED;
    const std::vector<Outcome> outcomes = peek_some(array(requests, count, "the requests"), 1, found, index);
    if ((required(flag, "flag") = found != 0))
        conclude(outcomes.empty() ? empty_outcome : outcomes[0], status);
}

MPI_FUNCTION(Request_get_status, MPI_Request request, int* flag, MPI_Status* status) {
    flush_sends();
    const Outcome outcome = peek(request);
    if ((required(flag, "flag") = outcome.result != TERN_PENDING)) conclude(outcome, status);
}

MPI_FUNCTION(Request_get_status_some, int count, const MPI_Request* requests, int* found, int* indexes,
             MPI_Status* statuses) {
    array(indexes, count, "the indices");
    conclude_all(
        peek_some(array(requests, count, "the requests"), count, required(found, "outcount"), indexes),
        statuses);
}

MPI_FUNCTION(Request_get_status_all, int count, const MPI_Request* requests, int* flag,
             MPI_Status* statuses) {
    flush_sends();
    const auto handles = array(requests, count, "the requests");
    if (!(required(flag, "flag") = std::ranges::all_of(handles, is_complete))) return;
    std::vector<Outcome> outcomes;
    for (const MPI_Request handle : handles) outcomes.push_back(peek(handle));
    conclude_all(outcomes, statuses);
}

} // namespace tern::mpi
