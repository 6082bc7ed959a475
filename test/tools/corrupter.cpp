// Preloaded into a rank, it spoils every long message that the rank sends.
#include <dlfcn.h>
#include <tern/tern.h>

tern_result_t tern_isend(tern_endpoint_t* endpoint, const void* buffer, size_t length, int destination,
                         uint64_t tag, uint64_t flags, void* context, tern_request_t** request) {
    static const auto real = reinterpret_cast<decltype(&tern_isend)>(dlsym(RTLD_NEXT, "tern_isend"));
    constexpr size_t victim = 1234;
    if (length > victim) ++const_cast<char*>(static_cast<const char*>(buffer))[victim];
    return real(endpoint, buffer, length, destination, tag, flags, context, request);
}
