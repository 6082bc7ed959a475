#include "match/unexpected_queue.hpp"

namespace tern {

[[gnu::flatten]] Request* UnexpectedQueue::search(const Pattern& pattern) {
    Shape shape = Shape::of(pattern);
    std::uint32_t slot = 0;
    while (slot < shapes_ && slots_[slot].shape != shape) ++slot;
    if (slot == shapes_) {
        if (size_ <= short_queue || slot == max_shapes) {
            for (Request& message : messages_)
                if (pattern.admits(message.envelope())) return &message;
            return nullptr;
        }
        slots_[shapes_++] = {shape, end()};
    }

    if (const IndexEntry* entry = index_.oldest({{pattern.tag, pattern.source}, shape, slot})) {
        __builtin_prefetch(&entry->request->entries); // its second line, which erase() would wait for in turn
        return entry->request;
    }
    // The list is circular, so what follows end() is begin().
    auto& last = slots_[slot].last_indexed;
    for (auto message = std::next(last); message != end(); last = message++) {
        if (pattern.admits(message->envelope())) return &*message;
        index_.insert({message->envelope(), shape, slot}, *message);
    }
    return nullptr;
}

[[gnu::flatten]] void UnexpectedQueue::unindex(Request& message) {
    for (Slot& slot : std::span(slots_).first(shapes_))
        if (slot.last_indexed == RequestList::s_iterator_to(message)) --slot.last_indexed;
    index_.erase(message);
}

// Frees the slots for the shapes of the program's next phase.
void UnexpectedQueue::drop_shapes() {
    for (Request& message : messages_)
        if (message.state.indexed) index_.erase(message);
    shapes_ = 0;
}

} // namespace tern
