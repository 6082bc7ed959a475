// Messages that wait for their receives.
#pragma once

#include "match/index.hpp"

namespace tern {

// Each shape that has been searched for indexes the messages that its searches passed by, which are
// always the oldest ones.
class UnexpectedQueue {
public:
    void push(Request& message) {
        messages_.push_back(message);
        ++size_;
    }

    // The oldest message that the pattern admits, if any.
    Request* find(const Pattern& pattern) {
        if (size_ == 0) [[likely]]
            return nullptr;
        return pattern.admits(messages_.front().envelope()) ? &messages_.front() : search(pattern);
    }

    void erase(Request& message) {
        if (message.state.indexed) unindex(message);
        unlink(message);
        if (--size_ <= short_queue / 2 && shapes_ != 0) drop_shapes();
    }

    [[nodiscard]] std::size_t size() const { return size_; }
    // Oldest first.
    RequestList::iterator begin() { return messages_.begin(); }
    RequestList::iterator end() { return messages_.end(); }

private:
    struct Slot {
        Shape shape;
        RequestList::iterator last_indexed; // end() if none is
    };

    Request* search(const Pattern& pattern);
    void unindex(Request& message);
    void drop_shapes();

    std::size_t size_ = 0;
    RequestList messages_;
    std::uint32_t shapes_ = 0;
    std::array<Slot, max_shapes> slots_{};
    Index index_;
};

} // namespace tern
