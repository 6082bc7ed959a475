// The objects that the model hands to a program, and what it keeps about them in that process.
#pragma once

#include "fabric.hpp"

#include <deque>
#include <map>
#include <optional>

namespace model {

struct Device : verbs_context {
    unsigned opening;
    unsigned children = 0;
    int address_handles = 0;

    static Device& of(ibv_context* context) { return *static_cast<Device*>(verbs_get_ctx(context)); }
    [[nodiscard]] Adapter& adapter() const { return adapter_of(opening); }

    // Counts whole pages against the locked-memory limit. Gives 0 or an error number.
    [[nodiscard]] int lock_memory(std::size_t bytes) const;
    void unlock_memory(std::size_t bytes) const;
};

struct Domain : ibv_pd {
    unsigned children = 0;
};

struct AddressHandle : ibv_ah {
    ibv_ah_attr attributes;
};

struct CompletionQueue : ibv_cq {
    std::size_t locked;
    unsigned users = 0;
    unsigned unacknowledged_events = 0;
};

// A send keeps its slot, and what it names stays in use, until a completion for it or a later one is polled.
struct Send {
    std::uint64_t number;
    const ibv_ah* handle;
    Segments segments;                 // none if it was inline
    std::optional<std::size_t> digest; // none for a read
};

struct QueuePair : ibv_qp {
    std::size_t locked;
    bool signals_all;
    unsigned unacknowledged_events = 0;
    std::uint64_t sends_posted = 0;
    std::deque<Send> sends;

    [[nodiscard]] Pair& shared() const { return fabric().pairs.at(handle); }
};

// By their index in the fabric.
std::map<unsigned, QueuePair*>& own_pairs();
std::map<unsigned, CompletionQueue*>& own_completion_queues();

// A pipe that one descriptor both reads and keeps open.
int open_event_pipe();
// False, with errno set, if there is none.
bool read_event(int pipe, Event& event);

// Gives what is wrong with it, or null.
const char* fault_in(const Adapter& adapter, const ibv_ah_attr& address);
std::size_t digest_of(const Segments& segments);

// Records misuse in a call that makes an object.
inline std::nullptr_t refusal(const char* what) {
    violation(EINVAL, what);
    return nullptr;
}

int poll_completions(ibv_cq* queue, int room, ibv_wc* completions);
int request_notice(ibv_cq* queue, int solicited_only);
int moderate(ibv_cq* queue, ibv_modify_cq_attr* change);
int post_sends(ibv_qp* pair, ibv_send_wr* first, ibv_send_wr** refused);
int post_receives(ibv_qp* pair, ibv_recv_wr* first, ibv_recv_wr** refused);

} // namespace model
