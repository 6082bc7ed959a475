// Tern for C++23: <tern/tern.h> with ownership, typed buffers, std::chrono timeouts and exceptions.
//
//   auto endpoint = tern::Endpoint::init();
//   std::vector<double> values(1000);
//   if (endpoint.rank() == 0) endpoint.send(values, 1, tern::Tag{7});
//   if (endpoint.rank() == 1) endpoint.receive(values, 0, tern::Tag{7});
#pragma once

#include <tern/tern.h>

#include <array>
#include <chrono>
#include <concepts>
#include <cstdint>
#include <exception>
#include <initializer_list>
#include <optional>
#include <ranges>
#include <span>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

// The inline namespace keeps these names apart from the library's own, when it is linked statically.
namespace tern {
inline namespace api {

using Status = tern_status_t;
using Address = tern_address_t;

class Error : public std::runtime_error {
public:
    Error(tern_result_t result, const std::string& message, const Status& status = {})
        : std::runtime_error(message), status_(status) {
        status_.result = result;
    }

    [[nodiscard]] tern_result_t result() const noexcept { return status_.result; }
    // Of the request that failed, if one did: after a truncation, it has the message's true length.
    [[nodiscard]] const Status& status() const noexcept { return status_; }

private:
    Status status_;
};

// ---- Buffers ----

template <typename Range>
concept SendBuffer = std::ranges::contiguous_range<Range> && std::ranges::sized_range<Range> &&
                     std::is_trivially_copyable_v<std::ranges::range_value_t<Range>>;

// Still there after the call: not a temporary that owns its elements.
template <typename Range>
concept LastingBuffer = SendBuffer<Range> && std::ranges::borrowed_range<Range>;

template <typename Range>
concept ReceiveBuffer =
    LastingBuffer<Range> && !std::is_const_v<std::remove_reference_t<std::ranges::range_reference_t<Range>>>;

template <typename Container>
concept ResizableBuffer = ReceiveBuffer<Container&> && requires(Container& values) { values.resize(1); };

// One object as a buffer.
template <typename T>
constexpr std::span<T, 1> one(T& value) noexcept {
    return std::span<T, 1>(&value, 1);
}
template <typename T>
void one(const T&&) = delete;

// ---- Tags, modes and timeouts ----

// A type of its own, so that it cannot change places with a rank.
enum class Tag : std::uint64_t {};

// The tags that a receive accepts: those that agree with `tag` in every bit of `mask`.
struct Filter {
    constexpr Filter(Tag wanted, std::uint64_t significant = TERN_EXACT_TAG) noexcept
        : tag(static_cast<std::uint64_t>(wanted)), mask(significant) {}

    std::uint64_t tag;
    std::uint64_t mask;
};

inline constexpr Filter any_tag{Tag{}, TERN_ANY_TAG};
inline constexpr int any_source = TERN_ANY_SOURCE;

enum class Mode : std::uint64_t { standard = 0, synchronous = TERN_SEND_SYNC };

// Any std::chrono duration. One that has passed polls once, and one too long to count never ends.
class Timeout {
public:
    template <typename Count, typename Unit>
    constexpr Timeout(std::chrono::duration<Count, Unit> span) noexcept {
        const std::chrono::duration<double, std::nano> exact = span;
        if (exact.count() >= 9e18)
            nanoseconds_ = TERN_FOREVER;
        else if (exact.count() > 0)
            nanoseconds_ = std::chrono::ceil<std::chrono::nanoseconds>(exact).count();
    }

    [[nodiscard]] constexpr std::int64_t nanoseconds() const noexcept { return nanoseconds_; }

private:
    std::int64_t nanoseconds_ = 0;
};

namespace detail {

[[noreturn, gnu::cold, gnu::noinline]] inline void raise(tern_result_t result, const Status* status) {
    throw Error(result, tern_error_message(), status != nullptr ? *status : Status{});
}

// False if there is nothing yet.
inline bool check(tern_result_t result, const Status* status = nullptr) {
    if (result < 0) [[unlikely]]
        raise(result, status);
    return result != TERN_PENDING;
}

template <typename Range>
std::size_t byte_length(Range& range) {
    return std::ranges::size(range) * sizeof(std::ranges::range_value_t<Range>);
}

class Handles;

} // namespace detail

// ---- Requests ----

// An operation under way. Declare it after its buffer and its endpoint, so that it ends before them.
//
// The destructor of an active request returns once Tern has let go of the buffer. It cancels a receive.
// It completes a send, unless an exception is unwinding the stack: then it cancels that too.
class [[nodiscard]] Request {
public:
    Request() = default;
    Request(Request&& other) noexcept
        : endpoint_(other.endpoint_), handle_(std::exchange(other.handle_, nullptr)),
          is_send_(other.is_send_) {}
    Request& operator=(Request&& other) noexcept {
        tern_request_t* const handle = std::exchange(other.handle_, nullptr);
        if (active()) abandon(endpoint_, handle_, is_send_);
        endpoint_ = other.endpoint_;
        handle_ = handle;
        is_send_ = other.is_send_;
        return *this;
    }
    [[gnu::always_inline]] ~Request() { // or its address would escape on the path of an exception
        if (active()) abandon(endpoint_, handle_, is_send_);
    }

    [[nodiscard]] bool active() const noexcept { return handle_ != nullptr; }

    // The status's result is TERN_OK or TERN_CANCELLED; errors are thrown. Either way the request is over.
    // One that is not active gives an empty status at once.
    Status wait() {
        tern_request_t* handle = std::exchange(handle_, nullptr);
        Status status;
        if (handle == nullptr) [[unlikely]]
            status = empty_status;
        else
            detail::check(tern_wait(endpoint_, &handle, &status), &status);
        return status;
    }

    [[nodiscard]] std::optional<Status> wait_for(Timeout timeout) {
        if (!active()) return empty_status;
        tern_request_t* handle = handle_;
        Status status;
        const tern_result_t result = tern_wait_for(endpoint_, &handle, timeout.nanoseconds(), &status);
        handle_ = handle;
        if (detail::check(result, &status)) return status;
        return std::nullopt;
    }

    [[nodiscard]] std::optional<Status> test() { return wait_for(std::chrono::nanoseconds::zero()); }

    // A wait then says whether it took effect.
    void cancel() {
        if (handle_ != nullptr) detail::check(tern_cancel(endpoint_, handle_));
    }

private:
    friend class Endpoint;
    friend class detail::Handles;

    static constexpr Status empty_status{0, 0, nullptr, any_source, 0, TERN_OK};

    Request(tern_endpoint_t* endpoint, tern_request_t* handle, bool is_send) noexcept
        : endpoint_(endpoint), handle_(handle), is_send_(is_send) {}

    // Takes copies, so that a request can live in registers.
    [[gnu::noinline]] static void abandon(tern_endpoint_t* endpoint, tern_request_t* handle,
                                          bool is_send) noexcept {
        if (!is_send || std::uncaught_exceptions() > 0) tern_cancel(endpoint, handle);
        tern_wait(endpoint, &handle, nullptr);
    }

    tern_endpoint_t* endpoint_ = nullptr;
    tern_request_t* handle_ = nullptr;
    bool is_send_ = false;
};

namespace detail {

// Takes the handles of several requests for a C call, which wants them side by side.
class Handles {
public:
    explicit Handles(std::span<Request> requests)
        : requests_(requests), many_(requests.size() > few ? requests.size() : 0) {
        tern_request_t** const handles = data();
        tern_endpoint_t* endpoint = nullptr;
        for (std::size_t i = 0; i < requests.size(); ++i) {
            if (requests[i].endpoint_ != endpoint && requests[i].active()) [[unlikely]] {
                if (endpoint != nullptr) refuse(i);
                endpoint = requests[i].endpoint_;
            }
            handles[i] = std::exchange(requests[i].handle_, nullptr);
        }
        endpoint_ = endpoint;
    }
    Handles(const Handles&) = delete;

    // Not needed after a call that has retired them all.
    void give_back() noexcept {
        tern_request_t** handle = data();
        for (Request& request : requests_) request.handle_ = *handle++;
    }

    // Null if no request is active.
    [[nodiscard]] tern_endpoint_t* endpoint() const noexcept { return endpoint_; }
    tern_request_t** data() noexcept { return many_.empty() ? few_.data() : many_.data(); }

private:
    static constexpr std::size_t few = 256;

    [[noreturn]] void refuse(std::size_t taken) {
        requests_ = requests_.first(taken);
        give_back();
        throw Error(TERN_ERR_ARGUMENT, "the requests belong to different endpoints");
    }

    std::span<Request> requests_;
    std::array<tern_request_t*, few> few_;
    std::vector<tern_request_t*> many_;
    tern_endpoint_t* endpoint_ = nullptr;
};

} // namespace detail

// Ends all the requests, and throws the first error among them; or ends none in time, and gives false.
[[nodiscard]] inline bool wait_all_for(std::span<Request> requests, Timeout timeout) {
    detail::Handles handles(requests);
    if (handles.endpoint() == nullptr ||
        detail::check(tern_wait_all_for(handles.endpoint(), requests.size(), handles.data(),
                                        timeout.nanoseconds(), nullptr)))
        return true;
    handles.give_back();
    return false;
}

inline void wait_all(std::span<Request> requests) {
    static_cast<void>(wait_all_for(requests, std::chrono::nanoseconds::max()));
}

struct Completion {
    std::size_t index;
    Status status;
};

// Ends one request. Gives nothing if none is active, or none ends in time.
[[nodiscard]] inline std::optional<Completion> wait_any(std::span<Request> requests,
                                                        Timeout timeout = std::chrono::nanoseconds::max()) {
    detail::Handles handles(requests);
    if (handles.endpoint() == nullptr) return std::nullopt;
    Completion done{};
    const tern_result_t result = tern_wait_any_for(handles.endpoint(), requests.size(), handles.data(),
                                                   timeout.nanoseconds(), &done.index, &done.status);
    handles.give_back();
    if (detail::check(result, &done.status)) return done;
    return std::nullopt;
}

// ---- Endpoints ----

class [[nodiscard]] Endpoint {
public:
    // Joins the job. Each option is "TERN_NAME=value".
    static Endpoint init(std::initializer_list<const char*> options = {}) {
        return {tern_init, tern_finalize, options};
    }

    // With no process manager and no peers.
    static Endpoint open(std::initializer_list<const char*> options = {}) {
        return {tern_open, tern_close, options};
    }

    Endpoint(Endpoint&& other) noexcept : handle_(std::exchange(other.handle_, nullptr)), end_(other.end_) {}
    Endpoint& operator=(Endpoint other) noexcept {
        std::swap(handle_, other.handle_);
        std::swap(end_, other.end_);
        return *this;
    }

    // A rank that an exception is ending does not wait for the others, which may be waiting for it.
    ~Endpoint() {
        if (handle_ != nullptr) (std::uncaught_exceptions() > 0 ? tern_close : end_)(handle_);
    }

    // What the destructor does, for a program that wants its errors.
    void close() {
        if (handle_ != nullptr) detail::check(end_(std::exchange(handle_, nullptr)));
    }

    [[noreturn]] void abort(int exit_status, const char* reason = nullptr) const noexcept {
        tern_abort(handle_, exit_status, reason);
    }

    // For the rest of the C API.
    [[nodiscard]] tern_endpoint_t* get() const noexcept { return handle_; }

    [[nodiscard]] int rank() const noexcept { return tern_rank(handle_); }
    [[nodiscard]] int size() const noexcept { return tern_size(handle_); }

    [[nodiscard]] Address address() const {
        Address own;
        detail::check(tern_get_address(handle_, &own));
        return own;
    }

    int add_peer(const Address& address) {
        int peer = 0;
        detail::check(tern_add_peer(handle_, &address, &peer));
        return peer;
    }

    template <SendBuffer Range>
    void send(Range&& values, int destination, Tag tag = {}, Mode mode = {}) {
        detail::check(tern_send(handle_, std::ranges::data(values), detail::byte_length(values), destination,
                                static_cast<std::uint64_t>(tag), static_cast<std::uint64_t>(mode)));
    }

    template <LastingBuffer Range>
    Request isend(Range&& values, int destination, Tag tag = {}, Mode mode = {}) {
        tern_request_t* request;
        detail::check(tern_isend(handle_, std::ranges::data(values), detail::byte_length(values), destination,
                                 static_cast<std::uint64_t>(tag), static_cast<std::uint64_t>(mode), nullptr,
                                 &request));
        return {handle_, request, true};
    }

    // The status's length is in bytes.
    template <ReceiveBuffer Range>
    Status receive(Range&& values, int source, Filter filter = Tag{}) {
        Status status{};
        detail::check(tern_recv(handle_, std::ranges::data(values), detail::byte_length(values), source,
                                filter.tag, filter.mask, &status),
                      &status);
        return status;
    }

    template <ReceiveBuffer Range>
    Request ireceive(Range&& values, int source, Filter filter = Tag{}) {
        tern_request_t* request;
        detail::check(tern_irecv(handle_, std::ranges::data(values), detail::byte_length(values), source,
                                 filter.tag, filter.mask, nullptr, &request));
        return {handle_, request, false};
    }

    // Receives a message of unknown size into a vector or string, which it resizes to fit. A message that is
    // not a whole number of elements throws, but all its bytes are there.
    template <ResizableBuffer Container>
    Status receive_whole(Container& values, int source, Filter filter = Tag{}) {
        constexpr std::size_t unit = sizeof(std::ranges::range_value_t<Container>);
        tern_message_t* message = nullptr;
        Status status{};
        detail::check(tern_mprobe(handle_, source, filter.tag, filter.mask, TERN_FOREVER, &message, &status));
        try {
            values.resize((status.length + unit - 1) / unit);
        } catch (...) {
            // Nothing else can receive the message now, and its sender may be waiting.
            static_cast<void>(claim(nullptr, 0, message));
            throw;
        }
        status = claim(std::ranges::data(values), status.length, message).wait();
        if (status.length % unit != 0)
            throw Error(TERN_ERR_ARGUMENT,
                        "a message of " + std::to_string(status.length) + " bytes is not a whole number of " +
                            std::to_string(unit) + "-byte elements",
                        status);
        return status;
    }

    // Describes the message that such a receive would get, if one comes in time.
    [[nodiscard]] std::optional<Status> probe(int source, Filter filter, Timeout timeout) {
        Status status;
        if (detail::check(
                tern_probe(handle_, source, filter.tag, filter.mask, timeout.nanoseconds(), &status)))
            return status;
        return std::nullopt;
    }

    void set_option(const std::string& name, const std::string& value) {
        detail::check(tern_set_option(handle_, name.c_str(), value.c_str()));
    }

    [[nodiscard]] std::string option(const std::string& name) const {
        std::array<char, 4096> value;
        detail::check(tern_get_option(handle_, name.c_str(), value.data(), value.size()));
        return value.data();
    }

private:
    using Begin = tern_result_t (*)(const char* const*, tern_endpoint_t**);
    using End = tern_result_t (*)(tern_endpoint_t*);

    Endpoint(Begin begin, End end, std::initializer_list<const char*> options) : end_(end) {
        std::vector<const char*> list(options);
        list.push_back(nullptr);
        detail::check(begin(list.data(), &handle_));
    }

    Request claim(void* buffer, std::size_t capacity, tern_message_t* message) {
        tern_request_t* request;
        detail::check(tern_imrecv(handle_, buffer, capacity, &message, nullptr, &request));
        return {handle_, request, false};
    }

    tern_endpoint_t* handle_ = nullptr;
    End end_;
};

// ---- Batches ----

// Operations that are only ever waited for together. When reused it is the cheapest way to have many open:
// it keeps bare handles, and none for a send that is complete at once. Its destructor waits for them all,
// after cancelling them if an exception is unwinding the stack.
class Batch {
public:
    explicit Batch(Endpoint& endpoint) noexcept : endpoint_(endpoint.get()) {}
    Batch(const Batch&) = delete;
    Batch& operator=(const Batch&) = delete;
    ~Batch() {
        if (count() == 0) return; // and the endpoint may be closed
        if (std::uncaught_exceptions() > 0)
            for (tern_request_t* handle : std::span(handles_.data(), next_)) tern_cancel(endpoint_, handle);
        tern_wait_all(endpoint_, count(), handles_.data(), nullptr);
    }

    template <LastingBuffer Range>
    void isend(Range&& values, int destination, Tag tag = {}, Mode mode = {}) {
        detail::check(tern_isend(endpoint_, std::ranges::data(values), detail::byte_length(values),
                                 destination, static_cast<std::uint64_t>(tag),
                                 static_cast<std::uint64_t>(mode) | TERN_SEND_ELIDE, nullptr, place()));
        if (*next_ != nullptr) ++next_;
    }

    template <ReceiveBuffer Range>
    void ireceive(Range&& values, int source, Filter filter = Tag{}) {
        detail::check(tern_irecv(endpoint_, std::ranges::data(values), detail::byte_length(values), source,
                                 filter.tag, filter.mask, nullptr, place()));
        ++next_;
    }

    // Leaves the batch empty, and throws the first error among its operations.
    void wait_all() {
        const tern_result_t result = tern_wait_all(endpoint_, count(), handles_.data(), nullptr);
        next_ = handles_.data();
        detail::check(result);
    }

private:
    [[nodiscard]] std::size_t count() const { return static_cast<std::size_t>(next_ - handles_.data()); }

    tern_request_t** place() {
        if (next_ == std::to_address(handles_.end())) [[unlikely]]
            grow();
        return next_;
    }

    [[gnu::noinline]] void grow() {
        const std::size_t used = count();
        handles_.resize(2 * used + 16);
        next_ = &handles_[used];
    }

    tern_endpoint_t* endpoint_;
    std::vector<tern_request_t*> handles_;
    tern_request_t** next_ = handles_.data();
};

} // namespace api
} // namespace tern
