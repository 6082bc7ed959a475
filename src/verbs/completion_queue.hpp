// A completion queue, and the channel through which it wakes a sleeping rank.
#pragma once

#include "base/clock.hpp"
#include "verbs/port.hpp"

#include <span>

namespace tern::verbs {

using CompletionChannel = Owned<ibv_comp_channel, ibv_destroy_comp_channel>;

CompletionChannel open_channel(const Port& port);

class CompletionQueue {
public:
    // A channel serves one queue, and outlives it.
    CompletionQueue(const Port& port, std::size_t entries, ibv_comp_channel* channel = nullptr);

    [[nodiscard]] ibv_cq* get() const { return queue_.get(); }

    // The part of `room` that it filled. A failing device says so through its events.
    std::span<ibv_wc> poll(std::span<ibv_wc> room) {
        const int count = ibv_poll_cq(get(), static_cast<int>(room.size()), room.data());
        if (count <= 0) return {};
        load_.completions += static_cast<unsigned>(count);
        return room.first(static_cast<std::size_t>(count));
    }

    void discard_all();

    // Makes the next completion leave the channel readable.
    void arm(Time now);

private:
    void moderate(Time now);

    struct Load {
        Time since;
        std::uint64_t completions = 0;
        std::uint64_t wakes = 0;
    };

    Owned<ibv_cq, ibv_destroy_cq> queue_;
    ibv_cq_moderation_caps most_moderation_;
    ibv_moderate_cq moderation_{};
    Load load_;
    bool armed_ = false;
};

} // namespace tern::verbs
