// What tern-info and tern-perf share: their exit statuses, and failures as exceptions.
#pragma once

#include <tern/tern.h>

#include <cerrno>
#include <cstdio>
#include <stdexcept>
#include <system_error>

namespace tern::tools {

inline constexpr int exit_success = 0;
inline constexpr int exit_failure = 1;
inline constexpr int exit_usage = 2;

// Thrown to end the command once what there is to say has been said.
struct Exit {
    int status;
};

inline void require(tern_result_t result) {
    if (result != TERN_OK) [[unlikely]]
        throw std::runtime_error(tern_error_message());
}

inline tern_peer_info_t peer_info(tern_endpoint_t* endpoint, int peer) {
    tern_peer_info_t info{};
    require(tern_get_peer_info(endpoint, peer, &info));
    return info;
}

inline void flush_output() {
    if (std::fflush(stdout) != 0)
        throw std::system_error(errno, std::generic_category(), "cannot write the output");
}

// The whole of a main(), around a body that returns the exit status.
template <typename Body>
int run_command(const char* name, Body body) {
    try {
        const int status = body();
        flush_output();
        return status;
    } catch (const Exit& exit) {
        return exit.status;
    } catch (const std::exception& error) {
        std::fprintf(stderr, "%s: %s\n", name, error.what());
        return exit_failure;
    }
}

} // namespace tern::tools
