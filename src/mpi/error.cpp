// Error handlers, classes and strings.
#include "mpi/error.hpp"

#include "mpi/comm.hpp"
#include "mpi/entry.hpp"

#include <algorithm>
#include <array>
#include <list>
#include <map>
#include <mutex>
#include <new>
#include <stdexcept>

namespace tern::mpi {

std::atomic<bool> every_error_is_fatal = true;

namespace {

// One for each function, and never freed, so that communicators need not count references.
struct ErrorHandler : Object<ErrorHandler, MPI_Errhandler, MPI_ERR_ERRHANDLER> {
    static constexpr const char* noun = "error handler";
    MPI_Comm_errhandler_function* function = nullptr;
};

struct AddedCode {
    int error_class;
    std::string text;
};

std::mutex mutex; // guards the next three
std::list<ErrorHandler> handlers;
std::map<int, AddedCode> added_codes;
int last_code = MPI_ERR_LASTCODE;

// Codes are plain classes, so MPI_Error_string takes the cause from here.
thread_local Failure last_failure{MPI_SUCCESS, {}};

// clang-format off
constexpr std::array<const char*, MPI_ERR_ABI + 1> class_texts{
    "no error", "invalid buffer", "invalid count", "invalid datatype", "invalid tag", "invalid communicator",
    "invalid rank", "invalid request", "invalid root", "invalid group", "invalid operation", "invalid topology",
    "invalid dimensions", "invalid argument", "unknown error", "message truncated", "other error",
    "internal error", "request pending", "error in a status", "permission denied", "invalid access mode",
    "invalid assertion", "invalid file name", "invalid base address", "conversion failed", "invalid displacement",
    "data representation already defined", "file exists", "file in use", "invalid file", "invalid info key",
    "no such info key", "invalid info value", "invalid info object", "input or output failed",
    "invalid attribute key", "invalid lock type", "invalid service name", "out of memory",
    "arguments differ between ranks", "out of space", "no such file", "invalid port", "quota exceeded",
    "read-only file", "memory cannot be attached", "conflicting accesses to a window", "target outside the window",
    "memory cannot be shared", "wrong synchronization of a window", "service not published", "invalid size",
    "spawning failed", "unsupported data representation", "unsupported operation", "invalid window",
    "wrong flavor of window", "a peer was lost", "value too large", "invalid session", "invalid error handler",
    "invalid ABI setting"};
// clang-format on

bool is_standard(int code) { return code >= 0 && code < std::ssize(class_texts); }

// The caller holds the mutex.
AddedCode& added(int code) {
    const auto found = added_codes.find(code);
    if (found == added_codes.end()) fail(MPI_ERR_ARG, "{} is not an error code that the program added", code);
    return found->second;
}

std::string describe(int code) {
    if (is_standard(code)) return class_texts[code];
    const std::lock_guard lock(mutex);
    return added(code).text;
}

bool is_fatal(MPI_Errhandler handler) {
    return handler == MPI_ERRORS_ARE_FATAL || handler == MPI_ERRORS_ABORT;
}

MPI_Errhandler valid(MPI_Errhandler handler) {
    return is_fatal(handler) || handler == MPI_ERRORS_RETURN ? handler : ErrorHandler::from(handler).handle();
}

void call_handler(MPI_Errhandler handler, MPI_Comm handle, int code, const std::string& message) {
    if (is_fatal(handler)) abort_job(is_standard(code) && code != MPI_SUCCESS ? code : 1, message);
    if (handler != MPI_ERRORS_RETURN) ErrorHandler::from(handler).function(&handle, &code);
}

void call_handler(MPI_Comm handle, int code, const std::string& message) {
    const Comm* comm = find_communicator(handle);
    if (!comm) comm = find_communicator(handle = MPI_COMM_SELF);
    call_handler(comm ? comm->error_handler.load() : MPI_ERRORS_ARE_FATAL, handle, code, message);
}

// Exceptions from the program's own callbacks pass through.
Failure current_failure() {
    try {
        throw;
    } catch (const Failure& failure) {
        return failure;
    } catch (const std::bad_alloc&) {
        return {MPI_ERR_NO_MEM, "cannot allocate memory"};
    } catch (const std::length_error&) {
        return {MPI_ERR_NO_MEM, "cannot allocate that much memory"};
    }
}

} // namespace

void throw_failure(int code, fmt::string_view format, fmt::format_args arguments) {
    throw Failure{code, fmt::vformat(format, arguments)};
}

int error_class(tern_result_t result) {
    switch (result) {
    case TERN_ERR_ARGUMENT: return MPI_ERR_ARG;
    case TERN_ERR_NO_MEMORY: return MPI_ERR_NO_MEM;
    case TERN_ERR_TRUNCATED: return MPI_ERR_TRUNCATE;
    case TERN_ERR_PEER_LOST: return MPI_ERR_PROC_ABORTED;
    default: return result < 0 ? MPI_ERR_OTHER : MPI_SUCCESS;
    }
}

void fail(tern_result_t result) {
    require_running();
    throw Failure{error_class(result), tern_error_message()};
}

int report_exception(const char* call, MPI_Comm comm) {
    Failure failure = current_failure();
    failure.message =
        fmt::format("{}: {}: {}", call, class_texts[is_standard(failure.code) ? failure.code : MPI_ERR_OTHER],
                    failure.message);
    last_failure = failure;
    if (failure.handler)
        call_handler(failure.handler, MPI_COMM_NULL, failure.code, failure.message);
    else
        call_handler(failure.comm ? failure.comm : comm, failure.code, failure.message);
    return failure.code;
}

int last_used_error_code() {
    const std::lock_guard lock(mutex);
    return last_code;
}

int store_text(char* result, std::size_t capacity, std::string_view text) {
    const std::size_t length = text.copy(&required(result, "the string"), capacity - 1);
    result[length] = '\0';
    return static_cast<int>(length);
}

MPI_FUNCTION(Comm_create_errhandler, MPI_Comm_errhandler_function* function, MPI_Errhandler* handler) {
    required(function, "the function");
    const std::lock_guard lock(mutex);
    const auto known = std::ranges::find(handlers, function, &ErrorHandler::function);
    ErrorHandler& object = known != handlers.end() ? *known : handlers.emplace_back();
    if (!object.function) object.function = function;
    required(handler, "handler") = object.handle();
}

MPI_FUNCTION(Comm_set_errhandler, MPI_Comm comm, MPI_Errhandler handler) {
    communicator(comm).error_handler = valid(handler);
    if (!is_fatal(handler)) every_error_is_fatal = false;
}

MPI_FUNCTION(Comm_get_errhandler, MPI_Comm comm, MPI_Errhandler* handler) {
    required(handler, "handler") = communicator(comm).error_handler;
}

MPI_FUNCTION(Comm_call_errhandler, MPI_Comm comm, int code) {
    communicator(comm);
    call_handler(comm, code, fmt::format("the program raised error {}: {}", code, describe(code)));
}

MPI_FUNCTION(Errhandler_free, MPI_Errhandler* handler) {
    valid(required(handler, "handler"));
    *handler = MPI_ERRHANDLER_NULL;
}

MPI_FUNCTION(Error_class, int code, int* result) {
    const std::lock_guard lock(mutex);
    required(result, "the class") = is_standard(code) ? code : added(code).error_class;
}

MPI_FUNCTION(Error_string, int code, char* text, int* length) {
    const bool is_last = code != MPI_SUCCESS && is_standard(code) && code == last_failure.code;
    required(length, "length") =
        store_text(text, MPI_MAX_ERROR_STRING, is_last ? last_failure.message : describe(code));
}

MPI_FUNCTION(Add_error_class, int* result) {
    const std::lock_guard lock(mutex);
    required(result, "the class") = ++last_code;
    added_codes[last_code] = {last_code, {}};
}

MPI_FUNCTION(Add_error_code, int of_class, int* code) {
    const std::lock_guard lock(mutex);
    if (!is_standard(of_class) && added(of_class).error_class != of_class)
        fail(MPI_ERR_ARG, "{} is an error code, not a class", of_class);
    required(code, "code") = ++last_code;
    added_codes[last_code] = {of_class, {}};
}

MPI_FUNCTION(Add_error_string, int code, const char* text) {
    const std::lock_guard lock(mutex);
    added(code).text = &required(text, "the string");
}

MPI_FUNCTION(Remove_error_string, int code) { do_Add_error_string(code, ""); }

MPI_FUNCTION(Remove_error_code, int code) {
    const std::lock_guard lock(mutex);
    added(code);
    for (const auto& [other, about] : added_codes)
        if (other != code && about.error_class == code)
            fail(MPI_ERR_ARG, "error class {} still has the code {}", code, other);
    added_codes.erase(code);
}
MPI_ENTRY(Remove_error_class, do_Remove_error_code, 1)

} // namespace tern::mpi
