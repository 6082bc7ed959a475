#include "api/guard.hpp"

#include <array>

namespace tern::api {
namespace {

// A plain array needs no destructor, so a thread that outlives the library is unharmed.
thread_local std::array<char, 1024> last_message{};

} // namespace

tern_result_t report(tern_result_t result, std::string_view message) noexcept {
    last_message[message.copy(last_message.data(), last_message.size() - 1)] = '\0';
    return result;
}

tern_result_t report_exception() noexcept {
    try {
        throw;
    } catch (const Error& error) {
        return report(error.result(), error.what());
    } catch (const std::bad_alloc&) {
        return report(TERN_ERR_NO_MEMORY, "out of memory");
    } catch (const std::exception& error) {
        return report(TERN_ERR_SYSTEM, error.what());
    }
}

} // namespace tern::api

const char* tern_error_message() { return tern::api::last_message.data(); }

const char* tern_result_name(tern_result_t result) {
    switch (result) {
    case TERN_OK: return "success";
    case TERN_PENDING: return "pending";
    case TERN_CANCELLED: return "cancelled";
    case TERN_ERR_ARGUMENT: return "invalid argument";
    case TERN_ERR_SETTING: return "invalid setting";
    case TERN_ERR_NO_MEMORY: return "out of memory";
    case TERN_ERR_TRUNCATED: return "message truncated";
    case TERN_ERR_PEER_LOST: return "peer lost";
    case TERN_ERR_UNREACHABLE: return "peer unreachable";
    case TERN_ERR_LAUNCH: return "launch failed";
    case TERN_ERR_SYSTEM: return "system error";
    }
    return "unknown result";
}
