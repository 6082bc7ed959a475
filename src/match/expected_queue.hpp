// Receives that wait for their messages.
#pragma once

#include "match/index.hpp"

namespace tern {

// A receive is indexed only when a message passes it by, so messages that come in order hash nothing.
// Every receive in the index is older than every one in `fresh_`.
class ExpectedQueue {
public:
    void push(Request& receive) { fresh_.push_back(receive); }

    // Removes the oldest receive that admits the envelope, if any does.
    Request* take(Envelope envelope) {
        if (passed_count_ == 0) [[likely]] {
            if (fresh_.empty()) return nullptr;
            Request& first = fresh_.front();
            if (first.pattern().admits(envelope)) [[likely]] {
                unlink(first);
                return &first;
            }
        }
        return search(envelope);
    }

    // Moves the oldest receives to the end of `taken`, for as long as `take` says so.
    template <typename Take>
    void take_while(RequestList& taken, Take take) {
        if (passed_count_ != 0) return;
        auto receive = fresh_.begin();
        while (receive != fresh_.end() && take(*receive)) ++receive;
        taken.splice(taken.end(), fresh_, fresh_.begin(), receive);
    }

    void erase(Request& receive);

    [[nodiscard]] bool empty() const { return fresh_.empty() && passed_count_ == 0; }

    // How many of the oldest receives, up to `most`, name this source. Indexed ones all count.
    [[nodiscard]] std::size_t run_from(PeerId source, std::size_t most) const {
        std::size_t count = std::min(passed_count_, most);
        for (auto receive = fresh_.begin();
             count < most && receive != fresh_.end() && receive->peer == source; ++receive)
            ++count;
        return count;
    }

    // In no particular order. `visit` may erase the receive that it is given.
    template <typename Visit>
    void for_each(Visit visit) {
        if (passed_count_ != 0)
            for (Request* receive : index_.requests()) visit(*receive);
        for (auto receive = fresh_.begin(); receive != fresh_.end();) visit(*receive++);
    }

private:
    struct Slot {
        Shape shape;
        std::size_t receives;
    };

    Request* search(Envelope envelope);
    Request* oldest_passed(Envelope envelope);
    void pass(Request& receive);

    RequestList fresh_;
    std::size_t passed_count_ = 0; // those in the index
    RequestList odd_;              // of a shape that found no slot; its entry only gives its order
    std::array<Slot, max_shapes> slots_{};
    std::uint32_t live_slots_ = 0; // a bit each
    Index index_;
};

} // namespace tern
