#include "mpi/transfer.hpp"

#include <algorithm>
#include <tuple>

namespace tern::mpi {
namespace {

Run run_of(const Buffer& buffer) {
    if (!buffer.scattered) return {0, buffer.bytes};
    const TypeMap& type = *buffer.scattered;
    return type.run.repeated(static_cast<MPI_Count>(buffer.bytes) / type.size, type.extent());
}

bool brought_data(const Outcome& outcome) {
    return outcome.result == TERN_OK || outcome.result == TERN_ERR_TRUNCATED;
}

void receive_any(const Buffer& to, const Source& from, Outcome& outcome) {
    if (from.peer == MPI_PROC_NULL) {
        outcome = no_peer_outcome;
        return;
    }
    Image image(to);
    receive_plain(image.whole(), from, outcome);
    if (brought_data(outcome)) image.store(outcome.length);
}

// An error is left for the full send to report, after the receive that goes with it.
bool sends_at_once(const Buffer& from, const Destination& to) {
    return tern_isend(endpoint, from.data, from.bytes, to.peer, to.tag, to.flags | TERN_SEND_TRY, nullptr,
                      nullptr) == TERN_OK;
}

// It runs before any later message can tell the program that a scattered buffer has been filled.
void end_orphan(void* heir, const Outcome* outcome) {
    if (const std::unique_ptr<Transfer> transfer{static_cast<Transfer*>(heir)}) transfer->finish(*outcome);
    // A receive that nothing matches is dropped at MPI_Finalize, where its source may be the first to leave.
    const bool is_dropped = outcome->result == TERN_ERR_PEER_LOST && outcome->length == 0 && is_finalizing();
    if (outcome->result >= 0 || is_dropped) return;
    tern_abort(endpoint, 1, fmt::format("a freed request has failed: {}", tern_error_message()).c_str());
}

} // namespace

void Buffer::pack(std::byte* packed) const { mpi::pack(run_of(*this), data, packed); }

void Buffer::unpack(std::span<const std::byte> packed) const {
    mpi::unpack(run_of(*this), data, packed.first(std::min(packed.size(), bytes)));
}

void copy(const Buffer& from, const Buffer& to) {
    if (from.bytes > to.bytes)
        fail(MPI_ERR_TRUNCATE, "this rank's own {} bytes do not fit in a buffer of {}", from.bytes, to.bytes);
    if (from.bytes == 0 || (from.data == to.data && from.scattered == to.scattered)) return;
    if (to.scattered) return to.unpack({Image(from).load().data(), from.bytes});
    if (from.scattered) return from.pack(to.data);
    std::memmove(to.data, from.data, from.bytes);
}

Failure failure_of(const Outcome& outcome) {
    auto home = static_cast<Context>(number(outcome.context) >> context_shift);
    if (home == context_of_message) home = static_cast<Context>(outcome.tag >> context_shift);
    std::string message = tern_error_message();
    if (outcome.result == TERN_ERR_TRUNCATED) {
        const bool is_collective = (outcome.tag >> context_shift) % 2 == 1;
        const std::string what =
            is_collective ? "in a collective call" : fmt::format("with tag {}", int(outcome.tag));
        message = fmt::format("rank {} sent {} bytes {}, but the buffer holds only {}", outcome.data,
                              outcome.length, what, std::uint32_t(number(outcome.context)));
    }
    Failure failure{error_class(outcome.result), message};
    blame(failure, home);
    return failure;
}

void fail(const Outcome& outcome) { throw failure_of(outcome); }

Buffer Transfer::stage(bool for_receive) {
    staging_.reset(new std::byte[buffer_.bytes]);
    if (for_receive)
        type_ = buffer_.scattered->shared_from_this();
    else
        buffer_.pack(staging_.get());
    return {staging_.get(), buffer_.bytes};
}

Transfer::Transfer(const Buffer& from, const Destination& to, Copy copy) : buffer_(from) {
    if (to.peer == MPI_PROC_NULL) return;
    start_send(from.scattered || copy == Copy::always ? stage(false) : from, to, &request_);
    if (!request_) staging_.reset();
}

Transfer::Transfer(const Buffer& to, const Source& from) : buffer_(to), outcome_(no_peer_outcome) {
    if (from.peer != MPI_PROC_NULL) start_receive(to.scattered ? stage(true) : to, from, &request_);
}

Transfer::Transfer(const Buffer& to, MPI_Message handle) : buffer_(to), outcome_(no_peer_outcome) {
    if (handle == MPI_MESSAGE_NO_PROC) return;
    if (is_predefined(handle)) fail(MPI_ERR_REQUEST, "the message is null, or has already been received");
    auto* message = reinterpret_cast<tern_message_t*>(handle);
    const Buffer landing = to.scattered ? stage(true) : to;
    check(tern_imrecv(endpoint, landing.data, landing.bytes, &message, memo(context_of_message, to.bytes),
                      &request_));
}

Transfer& Transfer::operator=(Transfer&& other) noexcept {
    std::swap(request_, other.request_);
    std::swap(buffer_, other.buffer_);
    std::swap(staging_, other.staging_);
    std::swap(type_, other.type_);
    std::swap(outcome_, other.outcome_);
    return *this;
}

bool Transfer::poll(std::int64_t timeout) {
    if (!request_) return true;
    if (obtain(outcome_, [&] { return tern_wait_for(endpoint, &request_, timeout, &outcome_); }))
        finish(outcome_);
    return !request_;
}

void Transfer::finish(const Outcome& outcome) {
    request_ = nullptr;
    if (&outcome != &outcome_) outcome_ = outcome;
    if (type_ && brought_data(outcome)) buffer_.unpack({staging_.get(), std::min(outcome.length, bytes())});
    staging_.reset();
    type_.reset();
}

void orphan(tern_request_t* request) { check(tern_detach_then(endpoint, &request, end_orphan, nullptr)); }

void Transfer::orphan() {
    if (!request_) return;
    auto heir = std::make_unique<Transfer>(std::move(*this));
    tern_request_t* request = heir->request_;
    check(tern_detach_then(endpoint, &request, end_orphan, heir.get()));
    std::ignore = heir.release();
}

void Transfer::withdraw() noexcept {
    Outcome outcome = empty_outcome;
    tern_cancel(endpoint, request_);
    tern_wait(endpoint, &request_, &outcome);
    finish(outcome);
}

void send(const Buffer& from, const Destination& to) {
    if (to.peer != MPI_PROC_NULL) send_plain(Image(from).load().whole(), to);
}

void receive(const Buffer& to, const Source& from, MPI_Status* status) {
    Outcome outcome;
    receive_any(to, from, outcome);
    conclude(outcome, status);
}

// The send goes first, so that it is on its way soonest.
void exchange(const Buffer& out, const Destination& to, const Buffer& in, const Source& from,
              MPI_Status* status, Copy copy) {
    Outcome received;
    if (is_plain(out, to.peer) && is_plain(in, from.peer) && sends_at_once(out, to)) [[likely]] {
        receive_plain(in, from, received);
        return conclude(received, status);
    }
    Transfer sending(out, to, copy);
    receive_any(in, from, received);
    if (from.peer == MPI_PROC_NULL) flush_sends(); // there may be no other native wait
    sending.poll(TERN_FOREVER);
    conclude(sending.outcome(), MPI_STATUS_IGNORE);
    conclude(received, status);
}

} // namespace tern::mpi
