#include "pair.hpp"

#include <unistd.h>

namespace tern::test {

OwnedEndpoint open_endpoint(std::string_view path, Options options) {
    // For the calls that take no timeout.
    alarm(60);
    options.insert(options.begin(), {path == "udp" ? "TERN_TRANSPORTS=udp" : "TERN_TRANSPORTS=shm",
                                     "TERN_LOG=none", "TERN_DEVICES=127.0.0.1/32"});
    options.push_back(nullptr);
    tern_endpoint_t* endpoint = nullptr;
    CHECK_OK(tern_open(options.data(), &endpoint));
    return OwnedEndpoint(endpoint);
}

tern_address_t address_of(tern_endpoint_t* endpoint) {
    tern_address_t address{};
    CHECK_OK(tern_get_address(endpoint, &address));
    return address;
}

int add_peer(tern_endpoint_t* endpoint, tern_endpoint_t* peer) {
    const tern_address_t address = address_of(peer);
    int number = -1;
    CHECK_OK(tern_add_peer(endpoint, &address, &number));
    return number;
}

Pair::Pair(std::string_view over, const Options& options)
    : path(over),
      owned{open_endpoint(path, options), path == "self" ? nullptr : open_endpoint(path, options)},
      sender(owned[0].get()), receiver(owned[1] ? owned[1].get() : sender), from(add_peer(sender, sender)),
      to(add_peer(sender, receiver)) {
    CHECK_EQ(add_peer(receiver, sender), from);
    CHECK_EQ(add_peer(receiver, receiver), to);
}

Buffer& Pair::buffer(std::size_t length) { return *buffers_.emplace_back(std::make_unique<Buffer>(length)); }

tern_request_t* Pair::isend(std::size_t length, std::uint64_t tag, std::uint64_t flags, void* context) {
    const Buffer& bytes = buffer(length);
    Payload(from, tag).write(bytes.first(length));
    tern_request_t* request = nullptr;
    CHECK_OK(tern_isend(sender, bytes.data(), length, to, tag, flags, context, &request));
    return request;
}

tern_request_t* Pair::irecv(std::size_t capacity, std::uint64_t tag, std::uint64_t mask) {
    Buffer& bytes = buffer(capacity);
    tern_request_t* request = nullptr;
    CHECK_OK(tern_irecv(receiver, bytes.data(), capacity, from, tag, mask, &bytes, &request));
    return request;
}

tern_result_t Pair::sent(tern_request_t* request) const {
    return tern_wait_for(sender, &request, patience, nullptr);
}

tern_status_t Pair::received(tern_request_t* request) const {
    tern_status_t status{};
    const tern_result_t result = tern_wait_for(receiver, &request, patience, &status);
    CHECK_NE(result, TERN_PENDING);
    CHECK_EQ(status.result, result);
    CHECK(request == nullptr);
    const Buffer& bytes = *static_cast<const Buffer*>(status.context);
    if (result == TERN_CANCELLED) CHECK(bytes.untouched_beyond(0));
    if (result == TERN_OK || result == TERN_ERR_TRUNCATED)
        CHECK(bytes.holds(Payload(from, status.tag), std::min(status.length, bytes.size())));
    return status;
}

void Pair::settle() {
    constexpr std::uint64_t tag = 0x5e771e;
    tern_request_t* send = isend(0, tag);
    CHECK_OK(received(irecv(0, tag)).result);
    CHECK_OK(sent(send));
}

bool add_for_paths(const char* name, std::initializer_list<const char*> paths, void (*body)(Pair&)) {
    for (const char* path : paths)
        unit::add(fmt::format("{}_over_{}", name, path), [=] {
            Pair pair(path);
            body(pair);
        });
    return true;
}

} // namespace tern::test
