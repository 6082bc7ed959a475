// Two endpoints in this process that know each other, and cases that run on such a pair over each path.
#pragma once

#include "job/buffer.hpp"
#include "job/inspect.hpp"
#include "unit.hpp"

#include <memory>

namespace tern::test {

#define CHECK_OK(...) CHECK_EQ(std::string(::tern::test::explained(__VA_ARGS__)), "ok")

inline std::string explained(tern_result_t result) {
    return result == TERN_OK ? "ok" : std::string(tern_result_name(result)) + ": " + tern_error_message();
}

// Far longer than anything takes: a wait that reaches it fails its case instead of hanging the program.
inline constexpr std::int64_t patience = timeout(30s);

// Past the default thresholds of an isend.
inline constexpr std::size_t long_length = 300 * kib + 1;

using Options = std::vector<const char*>;

struct Close {
    void operator()(tern_endpoint_t* endpoint) const { tern_close(endpoint); }
};
using OwnedEndpoint = std::unique_ptr<tern_endpoint_t, Close>;

// `path` is "self", "shm" or "udp".
OwnedEndpoint open_endpoint(std::string_view path, Options options = {});
tern_address_t address_of(tern_endpoint_t* endpoint);
int add_peer(tern_endpoint_t* endpoint, tern_endpoint_t* peer);

// Messages go from the sender to the receiver, which over "self" are one endpoint.
class Pair {
    // Declared first, so that the buffers outlast the requests that a failed case leaves open.
    std::vector<std::unique_ptr<Buffer>> buffers_;

public:
    explicit Pair(std::string_view path, const Options& options = {});

    Buffer& buffer(std::size_t length);

    // The tag also chooses the payload.
    tern_request_t* isend(std::size_t length, std::uint64_t tag = 0, std::uint64_t flags = 0,
                          void* context = nullptr);
    // The context is the buffer.
    tern_request_t* irecv(std::size_t capacity, std::uint64_t tag = 0, std::uint64_t mask = TERN_EXACT_TAG);

    // Waits for a request, and checks a receive's payload.
    tern_result_t sent(tern_request_t* request) const;
    tern_status_t received(tern_request_t* request) const;

    // Returns once the receiver has seen all that was sent before.
    void settle();

    std::string_view path;
    std::array<OwnedEndpoint, 2> owned;
    tern_endpoint_t* sender;
    tern_endpoint_t* receiver;
    int from; // the sender's number, at both
    int to;
};

bool add_for_paths(const char* name, std::initializer_list<const char*> paths, void (*body)(Pair&));

} // namespace tern::test

#define PAIR_CASE(name, ...)                                                                                 \
    static void test_##name(::tern::test::Pair& pair);                                                       \
    [[maybe_unused]] static const bool added_##name =                                                        \
        ::tern::test::add_for_paths(#name, {__VA_ARGS__}, test_##name);                                      \
    static void test_##name(::tern::test::Pair& pair)

#define ON_EVERY_PATH(name) PAIR_CASE(name, "self", "shm", "udp")
#define BETWEEN_ENDPOINTS(name) PAIR_CASE(name, "shm", "udp")
