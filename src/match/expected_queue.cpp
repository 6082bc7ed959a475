#include "match/expected_queue.hpp"

#include <bit>

namespace tern {

[[gnu::flatten]] Request* ExpectedQueue::search(Envelope envelope) {
    if (passed_count_ != 0) {
        if (Request* receive = oldest_passed(envelope)) {
            erase(*receive);
            return receive;
        }
    }
    std::size_t skipped = 0;
    auto receive = fresh_.begin();
    for (; receive != fresh_.end() && !receive->pattern().admits(envelope); ++receive)
        if (++skipped > short_queue) pass(fresh_.front());
    if (receive == fresh_.end()) return nullptr;
    unlink(*receive);
    return &*receive;
}

Request* ExpectedQueue::oldest_passed(Envelope envelope) {
    const IndexEntry* best = nullptr;
    const auto consider = [&best](const IndexEntry* entry) {
        if (entry != nullptr && (best == nullptr || entry->order < best->order)) best = entry;
    };
    for (std::uint32_t live = live_slots_; live != 0; live &= live - 1) {
        const auto slot = static_cast<std::uint32_t>(std::countr_zero(live));
        consider(index_.oldest({envelope, slots_[slot].shape, slot}));
    }
    for (const Request& receive : odd_)
        if (receive.pattern().admits(envelope)) {
            consider(receive.entries);
            break;
        }
    return best != nullptr ? best->request : nullptr;
}

void ExpectedQueue::pass(Request& receive) {
    Shape shape = Shape::of(receive.pattern());
    std::uint32_t slot = 0;
    while (slot < max_shapes && slots_[slot].shape != shape) ++slot;
    if (slot == max_shapes) slot = static_cast<std::uint32_t>(std::countr_one(live_slots_));

    index_.insert({receive.envelope(), shape, slot}, receive);
    unlink(receive);
    ++passed_count_;
    if (slot == max_shapes) return odd_.push_back(receive);
    slots_[slot].shape = shape;
    ++slots_[slot].receives;
    live_slots_ |= 1U << slot;
}

void ExpectedQueue::erase(Request& receive) {
    if (!receive.state.indexed) return unlink(receive);
    const std::uint32_t slot = receive.entries->key.shape;
    if (slot == max_shapes)
        unlink(receive);
    else if (--slots_[slot].receives == 0)
        live_slots_ &= ~(1U << slot);
    --passed_count_;
    index_.erase(receive);
}

} // namespace tern
