// Completion queues and their channels.
#include "objects.hpp"

#include <unistd.h>

#include <algorithm>
#include <bit>

namespace model {
namespace {

void free_slots(QueuePair& pair, std::uint64_t completed) {
    const bool in_order = adapter_of(pair.shared().opening).profile != Profile::datagram;
    std::erase_if(pair.sends, [&](const Send& send) {
        if (in_order ? send.number > completed : send.number != completed) return false;
        if (send.digest && digest_of(send.segments) != *send.digest)
            violation(EINVAL, "a buffer changed before its send completed");
        return true;
    });
}

} // namespace

std::map<unsigned, CompletionQueue*>& own_completion_queues() {
    static auto& queues = *new std::map<unsigned, CompletionQueue*>;
    return queues;
}

int poll_completions(ibv_cq* queue, int room, ibv_wc* completions) {
    Completions& shared = fabric().completions.at(queue->handle);
    if (shared.polled == shared.pushed) return 0;
    const Lock lock;
    if (adapter_of(shared.opening).hung) return 0;
    if (shared.overrun) return -EOVERFLOW;
    int count = 0;
    while (count < room && shared.polled != shared.pushed) {
        const Completion& next = shared.ring.at(shared.polled++ % shared.capacity);
        const auto pair = own_pairs().find(next.work.qp_num - first_queue_pair);
        const bool current = pair != own_pairs().end() && pair->second->shared().life == next.life;
        // mlx5 weeds out the completions of a queue pair that is reset; others leave them.
        if (!current && adapter_of(shared.opening).profile != Profile::datagram) continue;
        if (current && next.send != 0) free_slots(*pair->second, next.send);
        completions[count] = next.work;
        // After a failure these mean nothing.
        if (next.work.status != IBV_WC_SUCCESS) {
            completions[count].opcode = next.send != 0 ? IBV_WC_RECV : IBV_WC_SEND;
            completions[count].byte_len = 0xdead;
        }
        ++count;
    }
    return count;
}

int request_notice(ibv_cq* queue, int /*solicited_only*/) {
    const Lock lock;
    if (queue->channel == nullptr) return violation(EINVAL, "a completion queue with no channel was armed");
    fabric().completions.at(queue->handle).armed = true;
    return 0;
}

int moderate(ibv_cq* queue, ibv_modify_cq_attr* change) {
    const Lock lock;
    ibv_device_attr_ex device{};
    ibv_query_device_ex(queue->context, nullptr, &device);
    if (device.cq_mod_caps.max_cq_count == 0 || change->moderate.cq_count > device.cq_mod_caps.max_cq_count ||
        change->moderate.cq_period > device.cq_mod_caps.max_cq_period)
        return violation(EINVAL, "more moderation than the adapter offers");
    conditions().moderation = change->moderate;
    return 0;
}

} // namespace model

using namespace model;

MODEL_EXPORT ibv_comp_channel* ibv_create_comp_channel(ibv_context* context) {
    const Lock lock;
    ++Device::of(context).children;
    return new ibv_comp_channel{context, open_event_pipe()};
}

MODEL_EXPORT int ibv_destroy_comp_channel(ibv_comp_channel* channel) {
    const Lock lock;
    if (channel->refcnt != 0) return violation(EBUSY, "a channel was destroyed before its completion queue");
    --Device::of(channel->context).children;
    ::close(channel->fd);
    delete channel;
    return 0;
}

MODEL_EXPORT ibv_cq* ibv_create_cq(ibv_context* context, int entries, void* tag, ibv_comp_channel* channel,
                                   int /*vector*/) {
    const Lock lock;
    const auto capacity = static_cast<unsigned>(entries);
    if (capacity == 0 || capacity > deepest_completion_queue)
        return refusal("no such size of completion queue");
    Device& device = Device::of(context);
    const std::size_t locked = std::size_t{64} * std::bit_ceil(capacity + 1);
    if (device.lock_memory(locked) != 0) return nullptr;

    auto* queue =
        new CompletionQueue{{context, channel, tag, claim_slot(fabric().completions), entries}, locked};
    Completions& shared = fabric().completions.at(queue->handle);
    shared.armed = shared.overrun = false;
    shared.opening = device.opening;
    shared.channel_pipe = channel != nullptr ? channel->fd : -1;
    shared.capacity = capacity;
    shared.pushed = shared.polled = 0;
    own_completion_queues()[queue->handle] = queue;
    if (channel != nullptr) ++channel->refcnt;
    ++device.children;
    return queue;
}

MODEL_EXPORT int ibv_destroy_cq(ibv_cq* handle) {
    const Lock lock;
    auto* queue = static_cast<CompletionQueue*>(handle);
    if (queue->users != 0) return violation(EBUSY, "a completion queue was destroyed before its queue pair");
    if (queue->unacknowledged_events != 0) return violation(EDEADLK, "an event was never acknowledged");
    fabric().completions.at(queue->handle).used = false;
    own_completion_queues().erase(queue->handle);
    if (queue->channel != nullptr) --queue->channel->refcnt;
    Device& device = Device::of(queue->context);
    device.unlock_memory(queue->locked);
    --device.children;
    delete queue;
    return 0;
}

MODEL_EXPORT int ibv_get_cq_event(ibv_comp_channel* channel, ibv_cq** queue, void** tag) {
    for (Event event{}; read_event(channel->fd, event);) {
        const Lock lock;
        const auto found = own_completion_queues().find(event.subject);
        if (found == own_completion_queues().end()) continue;
        ++found->second->unacknowledged_events;
        *queue = found->second;
        *tag = found->second->cq_context;
        return 0;
    }
    return -1;
}

MODEL_EXPORT void ibv_ack_cq_events(ibv_cq* queue, unsigned count) {
    const Lock lock;
    static_cast<CompletionQueue*>(queue)->unacknowledged_events -= count;
}
