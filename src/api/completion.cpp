// The calls that wait for, test, cancel and retire requests.
#include "api/entry.hpp"

using namespace tern;
using namespace tern::api;

[[gnu::noinline]] void tern::api::explain(Endpoint& endpoint, const Request& request) {
    report(request.result(), endpoint.protocol().explain(request));
}

namespace {

constexpr tern_status_t empty_status{0, 0, nullptr, TERN_ANY_SOURCE, 0, TERN_OK};

Request& request_of(tern_request_t* handle) { return static_cast<Request&>(required(handle, "request")); }

std::span<tern_request_t*> handles_of(tern_request_t** requests, std::size_t count) {
    if (count != 0) required(requests, "requests");
    return {requests, count};
}

bool is_over(const tern_request_t* handle) {
    return handle == nullptr || static_cast<const Request*>(handle)->complete();
}

tern_result_t retire_handle(Endpoint& endpoint, tern_request_t*& handle, tern_status_t* status,
                            bool explains = true) {
    if (handle != nullptr)
        return retire(endpoint, static_cast<Request&>(*std::exchange(handle, nullptr)), status, explains);
    if (status != nullptr) *status = empty_status;
    return TERN_OK;
}

// A tight loop for the usual case. Returns the handles from the first that has anything to report.
std::span<tern_request_t*> retire_successes(Endpoint& endpoint, std::span<tern_request_t*> handles) {
    Requests& requests = endpoint.protocol().requests();
    auto handle = handles.begin();
    for (; handle != handles.end(); ++handle) {
        auto* const request = static_cast<Request*>(*handle);
        if (request == nullptr) continue;
        if (!request->complete() || request->result() != TERN_OK) [[unlikely]]
            break;
        *handle = nullptr;
        requests.retire(*request);
    }
    return {handle, handles.end()};
}

bool await(Endpoint& endpoint, tern_request_t* const& handle, Timeout timeout) {
    return endpoint.wait([request = handle] { return is_over(request); }, timeout,
                         {Purpose::Kind::all_requests, {&handle, 1}});
}

bool await_completion(Endpoint& endpoint, Timeout timeout) {
    Requests& requests = endpoint.protocol().requests();
    return endpoint.wait([&] { return requests.oldest_completed() != nullptr; }, timeout,
                         {Purpose::Kind::any_completion});
}

} // namespace

[[gnu::flatten]] tern_result_t tern_wait_for(tern_endpoint_t* handle, tern_request_t** request,
                                             int64_t timeout, tern_status_t* status) {
    return entered(handle, [&](Endpoint& endpoint) {
        return await(endpoint, required(request, "request"), timeout)
                   ? retire_handle(endpoint, *request, status)
                   : TERN_PENDING;
    });
}

tern_result_t tern_wait(tern_endpoint_t* endpoint, tern_request_t** request, tern_status_t* status) {
    return tern_wait_for(endpoint, request, TERN_FOREVER, status);
}

tern_result_t tern_test(tern_endpoint_t* endpoint, tern_request_t** request, tern_status_t* status) {
    return tern_wait_for(endpoint, request, 0, status);
}

tern_result_t tern_wait_any_for(tern_endpoint_t* handle, size_t count, tern_request_t** requests,
                                int64_t timeout, size_t* index, tern_status_t* status) {
    return entered(handle, [&](Endpoint& endpoint) {
        const auto handles = handles_of(requests, count);
        required(index, "index");
        std::size_t found = 0;
        auto ready = [&] {
            bool any_open = false;
            for (found = 0; found < count; ++found) {
                if (handles[found] == nullptr) continue;
                if (is_over(handles[found])) return true;
                any_open = true;
            }
            return !any_open;
        };
        if (!endpoint.wait(ready, timeout, {Purpose::Kind::any_request, handles})) return TERN_PENDING;
        *index = found;
        tern_request_t* none = nullptr;
        return retire_handle(endpoint, found < count ? handles[found] : none, status);
    });
}

tern_result_t tern_wait_any(tern_endpoint_t* endpoint, size_t count, tern_request_t** requests, size_t* index,
                            tern_status_t* status) {
    return tern_wait_any_for(endpoint, count, requests, TERN_FOREVER, index, status);
}

tern_result_t tern_test_any(tern_endpoint_t* endpoint, size_t count, tern_request_t** requests, size_t* index,
                            tern_status_t* status) {
    return tern_wait_any_for(endpoint, count, requests, 0, index, status);
}

[[gnu::flatten]] tern_result_t tern_wait_all_for(tern_endpoint_t* handle, size_t count,
                                                 tern_request_t** requests, int64_t timeout,
                                                 tern_status_t* statuses) {
    return entered(handle, [&](Endpoint& endpoint) {
        const auto handles = handles_of(requests, count);
        auto ready = [open = handles.begin(), end = handles.end()]() mutable {
            while (open != end && is_over(*open)) ++open;
            return open == end;
        };
        if (!endpoint.wait(ready, timeout, {Purpose::Kind::all_requests, handles})) return TERN_PENDING;

        tern_result_t first_error = TERN_OK;
        for (tern_request_t*& request : statuses == nullptr ? retire_successes(endpoint, handles) : handles) {
            if (!is_over(request)) [[unlikely]] {
                first_error =
                    report(TERN_ERR_ARGUMENT, "requests holds the same request twice; all are now retired");
                request = nullptr;
            }
            const tern_result_t result = retire_handle(endpoint, request, statuses, first_error == TERN_OK);
            if (result < 0 && first_error == TERN_OK) [[unlikely]]
                first_error = result;
            if (statuses != nullptr) ++statuses;
        }
        return first_error;
    });
}

tern_result_t tern_wait_all(tern_endpoint_t* endpoint, size_t count, tern_request_t** requests,
                            tern_status_t* statuses) {
    return tern_wait_all_for(endpoint, count, requests, TERN_FOREVER, statuses);
}

tern_result_t tern_test_all(tern_endpoint_t* endpoint, size_t count, tern_request_t** requests,
                            tern_status_t* statuses) {
    return tern_wait_all_for(endpoint, count, requests, 0, statuses);
}

tern_result_t tern_get_status(tern_endpoint_t* handle, tern_request_t* request, tern_status_t* status) {
    return entered(handle, [&](Endpoint& endpoint) {
        if (!await(endpoint, request, 0)) return TERN_PENDING;
        const tern_status_t found = request != nullptr ? status_of(request_of(request)) : empty_status;
        if (found.result < 0) explain(endpoint, request_of(request));
        if (status != nullptr) *status = found;
        return found.result;
    });
}

tern_result_t tern_ipeek(tern_endpoint_t* handle, tern_request_t** request, tern_status_t* status) {
    return entered(handle, [&](Endpoint& endpoint) {
        required(request, "request");
        if (!await_completion(endpoint, 0)) return TERN_PENDING;
        Request& oldest = *endpoint.protocol().requests().oldest_completed();
        if (status != nullptr) *status = status_of(oldest);
        *request = &oldest;
        return TERN_OK;
    });
}

[[gnu::flatten]] tern_result_t tern_reap(tern_endpoint_t* handle, size_t capacity, int64_t timeout,
                                         tern_status_t* statuses, size_t* count) {
    return entered(handle, [&](Endpoint& endpoint) {
        required(count, "count") = 0;
        if (!await_completion(endpoint, timeout)) return TERN_PENDING;
        std::size_t reaped = 0;
        for (bool failed = false; reaped < capacity; ++reaped) {
            Request* const request = endpoint.protocol().requests().oldest_completed();
            if (request == nullptr) break;
            failed |=
                retire(endpoint, *request, statuses != nullptr ? &statuses[reaped] : nullptr, !failed) < 0;
        }
        *count = reaped;
        return TERN_OK;
    });
}

tern_result_t tern_cancel(tern_endpoint_t* handle, tern_request_t* request) {
    return entered(handle, [&](Endpoint& endpoint) {
        if (request != nullptr) endpoint.protocol().cancel(request_of(request));
    });
}

tern_result_t tern_detach(tern_endpoint_t* handle, tern_request_t** request) {
    return entered(handle, [&](Endpoint& endpoint) {
        if (tern_request_t* detached = std::exchange(required(request, "request"), nullptr))
            endpoint.protocol().requests().detach(request_of(detached));
    });
}

tern_result_t tern_detach_then(tern_endpoint_t* handle, tern_request_t** request, tern_callback_t callback,
                               void* argument) {
    return entered(handle, [&](Endpoint& endpoint) {
        required(callback, "callback");
        Request& detached = request_of(required(request, "request"));
        endpoint.protocol().requests().detach(detached, [=, &endpoint](const Request& ended) {
            const tern_status_t status = status_of(ended);
            if (status.result < 0) explain(endpoint, ended);
            callback(argument, &status);
        });
        *request = nullptr;
    });
}

tern_result_t tern_progress(tern_endpoint_t* handle) {
    return entered(handle, [](Endpoint& endpoint) {
        endpoint.wait([] { return false; }, 0, {Purpose::Kind::any_completion});
    });
}

tern_result_t tern_arm(tern_endpoint_t* handle, int* descriptor) {
    return entered(handle, [&](Endpoint& endpoint) {
        int& place = required(descriptor, "descriptor");
        place = endpoint.arm();
    });
}
