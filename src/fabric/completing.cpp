// From Tern's statuses to libfabric's completions.
#include "fabric/endpoint.hpp"

#include <algorithm>
#include <array>

namespace tern::fabric {

constexpr std::size_t reap_batch = 64;

// `release` is FI_MULTI_RECV for the last use of such a buffer, which is always reported.
inline void Endpoint::report_receive(const Operation& operation, const tern_status_t& status,
                                     std::uint64_t release) {
    Completion completion = describe(status, operation.flags, operation.context);
    completion.entry.buf = operation.buffer;
    completion.entry.flags |= release;
    if (status.result == TERN_ERR_TRUNCATED) [[unlikely]] {
        if (!(operation.flags & FI_DISCARD)) {
            completion.result = status.result;
            completion.entry.len = operation.length;
            completion.overflow = status.length - operation.length;
        }
    } else if (status.result != TERN_OK) [[unlikely]] {
        completion.result = status.result;
        completion.entry.len = 0;
    }
    if (receiving_.counter) receiving_.counter->count(completion.result);
    if (operation.flags & FI_COMPLETION || release || completion.result != TERN_OK)
        receiving_.queue->push(completion);
}

// Ends a receive that Tern does not have.
void Endpoint::abandon(Operation& operation, tern_result_t result) {
    report_receive(operation, {.peer = TERN_ANY_SOURCE, .result = result}, operation.flags & FI_MULTI_RECV);
    operations_.give_back(operation);
}

// A multi-receive buffer has taken a message: it goes on with the space that is left, or makes way.
void Endpoint::finish_part(Operation& operation, const tern_status_t& status) {
    const bool goes_on = status.result == TERN_OK && !operation.cancelled &&
                         operation.length - status.length >= std::max<std::size_t>(least_free_space_, 1);
    report_receive(operation, status, goes_on ? 0 : FI_MULTI_RECV);
    if (goes_on) {
        operation.buffer += status.length;
        operation.length -= status.length;
        const tern_result_t result = post_plain(operation);
        if (result == TERN_OK) return;
        abandon(operation, result);
    } else {
        operations_.give_back(operation);
    }
    post_waiting();
}

bool Endpoint::has_closed(int peer) {
    tern_peer_info_t info;
    return tern_get_peer_info(tern_.get(), peer, &info) == TERN_OK && info.closed != 0;
}

// It is also printed, once for each peer, since an MPI may show only the code.
std::string Endpoint::explain_loss(int peer) {
    // Tern explains only the first failure of a batch. A probe for a tag that nobody sends fails anew.
    std::string cause = tern_iprobe(tern_.get(), peer, UINT64_MAX, TERN_EXACT_TAG, nullptr) < 0
                            ? tern_error_message()
                            : fmt::format("rank {} closed its endpoint before it took the message", peer);
    if (const fi_addr_t index = peers_.index_of(peer); index != FI_ADDR_NOTAVAIL)
        cause = fmt::format("address {}: {}", index, cause);
    if (explained_losses_.insert(peer).second) print("warning", cause.c_str());
    return cause;
}

// MPICH lets a rank finish while others still have receives to cancel. So an unmatched receive fails only if
// its source has failed.
bool Endpoint::fails_by_loss(Operation& operation, const tern_status_t& status) {
    const bool is_unmatched = operation.flags & FI_RECV && status.length == 0 && &operation != filling_;
    if (is_unmatched && operation.cancelled) {
        abandon(operation, TERN_CANCELLED);
        return false;
    }
    std::string cause = explain_loss(status.peer);
    if (is_unmatched && has_closed(status.peer)) {
        operation.request = nullptr;
        operation.stranded = true;
        return false;
    }
    (operation.flags & FI_RECV ? receiving_ : sending_).queue->explain_next_loss(std::move(cause));
    return true;
}

inline void Endpoint::finish(Operation& operation, const tern_status_t& status) {
    if (status.result == TERN_ERR_PEER_LOST && !fails_by_loss(operation, status)) [[unlikely]]
        return;
    if (&operation == filling_) return finish_part(operation, status);
    if (operation.flags & FI_RECV) {
        report_receive(operation, status, 0);
    } else {
        report_send(operation.flags, operation.context, status.result);
        if (operation.copy) {
            operation.copy.reset();
            copied_bytes_ -= operation.length + bytes_to_track_a_copy;
        }
    }
    operations_.give_back(operation);
}

void Endpoint::collect() {
    std::array<tern_status_t, reap_batch> statuses;
    std::size_t count = 0;
    check(tern_reap(tern_.get(), statuses.size(), 0, statuses.data(), &count));
    for (const tern_status_t& status : std::span(statuses).first(count))
        finish(*static_cast<Operation*>(status.context), status);
}

// Finding nothing is no error: the operation has completed, and its completion says so.
ssize_t Endpoint::cancel(void* context) {
    if (context == nullptr) refuse(FI_EINVAL, "an operation without a context cannot be cancelled");
    if (const auto found = std::ranges::find(waiting_, context, &Operation::context);
        found != waiting_.end()) {
        Operation& operation = **found;
        waiting_.erase(found);
        abandon(operation, TERN_CANCELLED);
        return 0;
    }
    for (Operation& operation : operations_.all()) {
        if (operation.context != context || (operation.request == nullptr && !operation.stranded)) continue;
        operation.cancelled = true;
        if (operation.stranded)
            abandon(operation, TERN_CANCELLED);
        else
            check(tern_cancel(tern_.get(), operation.request));
        break;
    }
    return 0;
}

} // namespace tern::fabric
