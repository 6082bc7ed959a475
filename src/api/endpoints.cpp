// The calls that open, describe and close an endpoint.
#include "api/entry.hpp"

#include <bit>

using namespace tern;
using namespace tern::api;

namespace {

tern_result_t start(const char* const* options, tern_endpoint_t** handle, Endpoint::Start how) {
    return guarded([&] {
        required(handle, "endpoint") = nullptr;
        *handle = new Endpoint(Settings::load(options), how);
    });
}

tern_result_t end(tern_endpoint_t* handle, bool with_job) {
    return guarded([&] {
        Endpoint& endpoint = endpoint_of(handle);
        if (with_job && endpoint.job() == nullptr)
            fail(TERN_ERR_ARGUMENT, "an endpoint from tern_open is in no job: end it with tern_close");
        const std::unique_ptr<Endpoint> owner(&endpoint);
        const Endpoint::Entry entry(endpoint);
        with_job ? endpoint.finalize() : endpoint.close();
    });
}

void copy_text(std::string_view text, std::span<char> to) { to[text.copy(to.data(), to.size() - 1)] = '\0'; }

} // namespace

const char* tern_version() { return PACKAGE_VERSION; }

tern_result_t tern_init(const char* const* options, tern_endpoint_t** endpoint) {
    return start(options, endpoint, Endpoint::Start::in_job);
}

tern_result_t tern_open(const char* const* options, tern_endpoint_t** endpoint) {
    return start(options, endpoint, Endpoint::Start::alone);
}

tern_result_t tern_finalize(tern_endpoint_t* endpoint) { return end(endpoint, true); }

tern_result_t tern_close(tern_endpoint_t* endpoint) { return end(endpoint, false); }

// It takes no lock: another thread may hold that for good.
void tern_abort(tern_endpoint_t* endpoint, int exit_status, const char* reason) {
    if (boot::Job* job = endpoint != nullptr ? endpoint_of(endpoint).job() : nullptr)
        job->abort(exit_status, reason);
    if (reason != nullptr) Log::report(fmt::format("tern: aborted: {}\n", reason));
    _exit(exit_status);
}

int tern_rank(tern_endpoint_t* handle) {
    int rank = -1;
    entered(handle, [&](Endpoint& endpoint) {
        if (const auto self = endpoint.protocol().self()) rank = static_cast<int>(*self);
    });
    return rank;
}

int tern_size(tern_endpoint_t* handle) {
    int size = -1;
    entered(handle, [&](Endpoint& endpoint) { size = static_cast<int>(endpoint.protocol().peer_count()); });
    return size;
}

tern_result_t tern_get_address(tern_endpoint_t* handle, tern_address_t* address) {
    return entered(handle, [&](Endpoint& endpoint) {
        required(address, "address") = std::bit_cast<tern_address_t>(endpoint.protocol().transports().own());
        endpoint.protocol().expects_strangers = true;
    });
}

tern_result_t tern_add_peer(tern_endpoint_t* handle, const tern_address_t* address, int* peer) {
    return entered(handle, [&](Endpoint& endpoint) {
        int& number = required(peer, "peer");
        Address decoded{};
        std::memcpy(&decoded, &required(address, "address"), sizeof decoded);
        number = static_cast<int>(endpoint.protocol().introduce(decoded));
    });
}

tern_result_t tern_get_peer_info(tern_endpoint_t* handle, int peer, tern_peer_info_t* info) {
    return entered(handle, [&](Endpoint& endpoint) {
        Protocol& protocol = endpoint.protocol();
        const PeerId id = peer_of(endpoint, peer, "peer");
        const Address& address = protocol.address_of(id);
        required(info, "info").transport = name_of(*protocol.transports().choose(address));
        info->same_host = address.host == protocol.transports().own().host ? 1 : 0;
        info->closed = protocol.has_closed(id) ? 1 : 0;
        copy_text(protocol.host_of(id), info->host);
    });
}

tern_result_t tern_register_memory(tern_endpoint_t* handle, void* buffer, size_t length) {
    return entered(handle, [&](Endpoint& endpoint) {
        const auto memory = buffer_of<std::byte>(buffer, length);
        if (BulkMover* mover = endpoint.protocol().transports().mover_of(Transport::verbs))
            mover->register_memory(memory);
    });
}

tern_result_t tern_release_memory(tern_endpoint_t* handle, void* buffer) {
    return entered(handle, [&](Endpoint& endpoint) {
        if (BulkMover* mover = endpoint.protocol().transports().mover_of(Transport::verbs))
            mover->release_memory(static_cast<std::byte*>(buffer));
    });
}

tern_result_t tern_get_option(tern_endpoint_t* handle, const char* name, char* value, size_t capacity) {
    return entered(handle, [&](Endpoint& endpoint) {
        const std::string text = endpoint.context().settings.get(&required(name, "name"));
        if (text.size() >= capacity)
            fail(TERN_ERR_ARGUMENT, "the value of {} needs {} bytes, and was given {}", name, text.size() + 1,
                 capacity);
        copy_text(text, {&required(value, "value"), capacity});
    });
}

tern_result_t tern_set_option(tern_endpoint_t* handle, const char* name, const char* value) {
    return entered(handle, [&](Endpoint& endpoint) {
        endpoint.context().settings.set(&required(name, "name"), &required(value, "value"));
    });
}

tern_result_t tern_get_stats(tern_endpoint_t* handle, tern_stat_t* stats, size_t capacity, size_t* count) {
    return entered(handle, [&](Endpoint& endpoint) {
        const Stats& counters = endpoint.context().stats;
        const std::array all{
#define TERN_STAT(name, help) tern_stat_t{#name, help, counters.name},
#include "base/stats.def"
#undef TERN_STAT
        };
        required(count, "count") = all.size();
        if (capacity != 0)
            std::copy_n(all.begin(), std::min(capacity, all.size()), &required(stats, "stats"));
    });
}
