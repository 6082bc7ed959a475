// One send or receive of a buffer, in native terms.
#pragma once

#include "mpi/buffer.hpp"
#include "mpi/comm.hpp"

#include <cstring>
#include <utility>

namespace tern::mpi {

inline constexpr int context_shift = 32;

inline std::uint64_t native_tag(Context context, std::uint32_t tag) {
    return std::uint64_t{context} << context_shift | tag;
}

// In both of these, `peer` may be MPI_PROC_NULL, and `home` is this process's context for the communicator.
struct Destination {
    int peer;
    Context home;
    std::uint64_t tag;
    std::uint64_t flags;
};

struct Source {
    int peer;
    Context home;
    std::uint64_t tag;
    std::uint64_t mask;
};

[[gnu::always_inline]] inline Destination destination(const Comm& comm, int rank, int tag,
                                                      std::uint64_t flags = 0) {
    not_negative(tag, "the tag", MPI_ERR_TAG);
    if (!comm.has(rank) && rank == MPI_PROC_NULL) [[unlikely]]
        return {MPI_PROC_NULL, comm.context, 0, 0};
    const Member member = comm.members[comm.valid(rank, "destination")];
    return {member.peer, comm.context, native_tag(member.context, tag), TERN_SEND_DATA(comm.rank) | flags};
}

[[gnu::always_inline]] inline Source source(const Comm& comm, int rank, int tag) {
    static_assert(MPI_ANY_SOURCE == TERN_ANY_SOURCE);
    Source from{rank, comm.context, native_tag(comm.context, tag), TERN_EXACT_TAG};
    if (tag < 0) [[unlikely]] {
        if (tag != MPI_ANY_TAG) not_negative(tag, "the tag", MPI_ERR_TAG);
        from.tag = native_tag(comm.context, 0);
        from.mask <<= context_shift;
    }
    if (comm.has(rank) || (rank != MPI_ANY_SOURCE && rank != MPI_PROC_NULL)) [[likely]]
        from.peer = comm.members[comm.valid(rank, "source")].peer;
    return from;
}

// ---- Outcomes ----

using Outcome = tern_status_t;

inline constexpr Outcome empty_outcome{.peer = MPI_ANY_SOURCE};
inline constexpr Outcome no_peer_outcome{.peer = MPI_PROC_NULL};

// A request's context pointer holds what only a failure needs: whose error handler applies, and how much
// of a truncated message was delivered (which comes out too low for a buffer beyond 4 GiB).
inline void* memo(Context home, std::size_t capacity) {
    return reinterpret_cast<void*>(native_tag(home, static_cast<std::uint32_t>(capacity)));
}

inline constexpr Context context_of_message = 1; // as a `home`: a matched probe's handle does not tell

Failure failure_of(const Outcome& outcome);
[[noreturn, gnu::cold]] void fail(const Outcome& outcome);

// The private part of a status is the length in two words, then whether it was cancelled.
inline constexpr int cancelled_word = 2;

inline void set_length(MPI_Status& status, MPI_Count bytes) {
    std::memcpy(status.MPI_internal, &bytes, sizeof bytes);
}

inline void describe(const Outcome& outcome, MPI_Status* status) {
    if (status == MPI_STATUS_IGNORE) return;
    const bool is_message = outcome.peer >= 0;
    status->MPI_SOURCE = is_message ? static_cast<int>(outcome.data) : outcome.peer;
    status->MPI_TAG = is_message ? static_cast<int>(outcome.tag) : MPI_ANY_TAG;
    status->MPI_internal[cancelled_word] = outcome.result == TERN_CANCELLED;
    set_length(*status, static_cast<MPI_Count>(outcome.length));
    if (outcome.result != TERN_OK) [[unlikely]]
        set_length(*status,
                   outcome.result == TERN_ERR_TRUNCATED ? std::uint32_t(number(outcome.context)) : 0);
}

inline void conclude(const Outcome& outcome, MPI_Status* status) {
    describe(outcome, status);
    if (outcome.result < 0) fail(outcome);
}

// Runs a native call that fills in an outcome, unless it fails outright or gives TERN_PENDING.
// Outcomes are passed by reference: copying one that has just been written stalls the processor.
[[gnu::always_inline]] inline bool obtain(Outcome& outcome, auto call) {
    outcome.result = TERN_PENDING;
    const tern_result_t result = call();
    if (result == TERN_OK) [[likely]]
        return true;
    if (result != outcome.result) fail(result);
    return result != TERN_PENDING;
}

// ---- Nonblocking ----

// These two need a contiguous buffer and a real peer. A send that is already complete gives null.
[[gnu::always_inline]] inline void start_send(Buffer from, Destination to, tern_request_t** request) {
    check(tern_isend(endpoint, from.data, from.bytes, to.peer, to.tag, to.flags | TERN_SEND_ELIDE,
                     memo(to.home, 0), request));
}

[[gnu::always_inline]] inline void start_receive(Buffer to, Source from, tern_request_t** request) {
    check(tern_irecv(endpoint, to.data, to.bytes, from.peer, from.tag, from.mask, memo(from.home, to.bytes),
                     request));
}

// A send that was complete at once may still be held for packing, until the next native wait or test.
inline void flush_sends() { check(tern_wait_all(endpoint, 0, nullptr, nullptr)); }

inline bool is_plain(const Buffer& buffer, int peer) { return !buffer.scattered && peer != MPI_PROC_NULL; }

enum class Copy : bool { if_scattered, always };

// Leaves a request to end by itself. No error handler can hear of a failure, so that ends the job.
void orphan(tern_request_t* request);

// Takes any buffer and peer, and owns the packed copy, if one is needed.
class Transfer {
public:
    Transfer(const Buffer& from, const Destination& to, Copy copy = Copy::if_scattered);
    Transfer(const Buffer& to, const Source& from);
    Transfer(const Buffer& to, MPI_Message message);
    Transfer(Transfer&& other) noexcept { *this = std::move(other); }
    Transfer& operator=(Transfer&& other) noexcept;
    ~Transfer() {
        if (request_) withdraw();
    }

    [[nodiscard]] tern_request_t* request() const { return request_; } // null once it is complete
    [[nodiscard]] const Outcome& outcome() const { return outcome_; }
    [[nodiscard]] std::size_t bytes() const { return buffer_.bytes; }

    bool poll(std::int64_t timeout);     // whether it is complete
    void finish(const Outcome& outcome); // for a caller that has retired request() itself
    void orphan();                       // as for a bare request

private:
    Buffer stage(bool for_receive);
    void withdraw() noexcept; // cancels it if it can, and waits

    tern_request_t* request_ = nullptr;
    Buffer buffer_;
    std::unique_ptr<std::byte[]> staging_;
    TypeRef type_; // of a receive that must be unpacked
    Outcome outcome_ = empty_outcome;
};

// ---- Blocking ----

// These two, again, need a contiguous buffer and a real peer.
[[gnu::always_inline]] inline void send_plain(Buffer from, Destination to) {
    check(tern_send(endpoint, from.data, from.bytes, to.peer, to.tag, to.flags));
}

[[gnu::always_inline]] inline void receive_plain(Buffer to, Source from, Outcome& outcome) {
    obtain(outcome,
           [&] { return tern_recv(endpoint, to.data, to.bytes, from.peer, from.tag, from.mask, &outcome); });
    if (outcome.result != TERN_OK) [[unlikely]]
        outcome.context = memo(from.home, to.bytes);
}

void send(const Buffer& from, const Destination& to);
void receive(const Buffer& to, const Source& from, MPI_Status* status = MPI_STATUS_IGNORE);

// Both at once.
void exchange(const Buffer& out, const Destination& to, const Buffer& in, const Source& from,
              MPI_Status* status = MPI_STATUS_IGNORE, Copy copy = Copy::if_scattered);

} // namespace tern::mpi
