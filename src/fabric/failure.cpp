#include "fabric/failure.hpp"

#include <rdma/providers/fi_log.h>

#include <cerrno>
#include <cstdio>
#include <new>

namespace tern::fabric {

void refuse_because(int code, const std::string& cause) {
    FI_WARN(&provider, FI_LOG_CORE, "%s\n", cause.c_str());
    throw Failure{code};
}

int error_code(tern_result_t result) {
    switch (result) {
    case TERN_OK: return 0;
    case TERN_PENDING: return FI_ENOMSG;
    case TERN_CANCELLED: return FI_ECANCELED;
    case TERN_ERR_ARGUMENT:
    case TERN_ERR_SETTING: return FI_EINVAL;
    case TERN_ERR_NO_MEMORY: return FI_ENOMEM;
    case TERN_ERR_TRUNCATED: return FI_ETRUNC;
    case TERN_ERR_PEER_LOST: return FI_ECONNRESET;
    case TERN_ERR_UNREACHABLE: return FI_EHOSTUNREACH;
    default: return FI_EIO;
    }
}

void print(const char* severity, const char* cause) {
    static_cast<void>(std::fprintf(stderr, "tern: %s: %s\n", severity, cause));
}

void fail(tern_result_t result) {
    if (result != TERN_ERR_ARGUMENT) print("error", tern_error_message());
    refuse_because(error_code(result), tern_error_message());
}

int check_system(int result, const char* purpose) {
    if (result >= 0) return result;
    const int code = errno;
    refuse(code, "cannot {}: {}", purpose, fi_strerror(code));
}

int code_of_exception() noexcept {
    try {
        throw;
    } catch (const Failure& failure) {
        return -failure.code;
    } catch (const std::bad_alloc&) {
        return -FI_ENOMEM;
    } catch (const std::exception& error) {
        FI_WARN(&provider, FI_LOG_CORE, "%s\n", error.what());
        return -FI_EOTHER;
    }
}

} // namespace tern::fabric
