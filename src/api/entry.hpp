// What every call on an endpoint shares: its lock, the checks of its arguments, and the end of a request.
#pragma once

#include "api/guard.hpp"
#include "endpoint/endpoint.hpp"

namespace tern::api {

inline Endpoint& endpoint_of(tern_endpoint_t* handle) {
    return static_cast<Endpoint&>(required(handle, "endpoint"));
}

// Runs `action(Endpoint&)` under the endpoint's lock.
template <typename Action>
inline tern_result_t entered(tern_endpoint_t* handle, Action action) noexcept {
    return guarded([&]() {
        Endpoint& endpoint = endpoint_of(handle);
        const Endpoint::Entry entry(endpoint);
        return action(endpoint);
    });
}

inline PeerId peer_of(Endpoint& endpoint, int rank, const char* name) {
    const std::size_t count = endpoint.protocol().peer_count();
    if (static_cast<std::size_t>(rank) >= count) [[unlikely]]
        fail(TERN_ERR_ARGUMENT, "{} {} is not among the endpoint's {} peers, which count from 0", name, rank,
             count);
    return PeerId{static_cast<std::uint32_t>(rank)};
}

inline Pattern pattern_of(Endpoint& endpoint, int source, std::uint64_t tag, std::uint64_t mask) {
    return {tag, mask, source == TERN_ANY_SOURCE ? any_source : peer_of(endpoint, source, "source")};
}

template <typename Byte, typename Void>
std::span<Byte> buffer_of(Void* start, std::size_t length) {
    if (start == nullptr && length != 0) [[unlikely]]
        fail(TERN_ERR_ARGUMENT, "buffer is NULL, but its length is {}", length);
    if (length > PTRDIFF_MAX) [[unlikely]]
        fail(TERN_ERR_ARGUMENT, "a length of {} is larger than any buffer: was it negative?", length);
    return {static_cast<Byte*>(start), length};
}

inline tern_status_t status_of(const Request& request) {
    return {request.tag,  request.length,  request.context, static_cast<int>(request.peer),
            request.data, request.result()};
}

// Makes the request's error the thread's message.
[[gnu::cold]] void explain(Endpoint& endpoint, const Request& request);

// Ends a complete request, and returns its result. Only the first error of a call is explained.
inline tern_result_t retire(Endpoint& endpoint, Request& request, tern_status_t* status,
                            bool explains = true) {
    const tern_result_t result = request.result();
    if (result < 0 && explains) [[unlikely]]
        explain(endpoint, request);
    if (status != nullptr) *status = status_of(request);
    endpoint.protocol().requests().retire(request);
    return result;
}

// Waits for a request that the program has no handle to.
inline tern_result_t finish(Endpoint& endpoint, Request& request, tern_status_t* status) {
    tern_request* const handle = &request;
    endpoint.wait([&request] { return request.complete(); }, TERN_FOREVER,
                  {Purpose::Kind::all_requests, {&handle, 1}});
    return retire(endpoint, request, status);
}

} // namespace tern::api
