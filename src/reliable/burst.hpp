// Decides whether an isend may wait for the rest of a burst.
#pragma once

#include "base/clock.hpp"

#include <algorithm>

namespace tern::reliable {

class Channel;

// A burst is a run of isends to one peer, back to back, with no wait or test between them. Its first message
// leaves at once. The others are held only if the program came back promptly after its recent bursts,
// which is measured whether they were held or not.
class Burst {
public:
    [[nodiscard]] bool active() const { return channel_ != nullptr; }
    [[nodiscard]] bool may_hold() const { return lateness_ <= late_cost; }

    // An isend has just left by itself.
    void start(const Channel& channel, Time now) {
        if (&channel == channel_ && now > asked_at_) note_send_cost(now - asked_at_);
        // One that joined the burst, but was not held, does not begin another.
        if (&channel != channel_ || last_seen_ != asked_at_) started_ = now;
        channel_ = &channel;
        last_seen_ = now;
    }

    // Whether this isend belongs to the burst. Those that fit the open packet are not seen here.
    template <typename ReadClock>
    bool joins(const Channel& channel, ReadClock now) {
        if (&channel != channel_) return false;
        asked_at_ = now();
        if (asked_at_ - last_seen_ > (grown_ && may_hold() ? allowance() : back_to_back())) return false;
        last_seen_ = asked_at_;
        grown_ = true;
        return true;
    }

    // Time that the network itself took over a long message is no pause of the program's.
    void excuse(Duration time) { last_seen_ += time; }

    template <typename ReadClock>
    void end(ReadClock now) {
        if (grown_) {
            const bool late = now() - last_seen_ > allowance();
            lateness_ = std::clamp(lateness_ + (late ? late_cost : -1), 0, 4 * late_cost);
        }
        channel_ = nullptr;
        grown_ = false;
    }

private:
    // Where sending is slow, so is everything else, and holding saves that much more.
    [[nodiscard]] Duration back_to_back() const { return std::clamp<Duration>(send_cost_, 5us, 100us); }
    [[nodiscard]] Duration prompt() const { return 8 * back_to_back() - 20us; }

    // A long burst gains more from being held, and is slower to come back: an MPI frees its requests first.
    [[nodiscard]] Duration allowance() const {
        return prompt() + std::min<Duration>(last_seen_ - started_, 500us);
    }

    // It follows the cheapest recent send, since any one may have been interrupted.
    void note_send_cost(Duration cost) { send_cost_ = std::min(cost, back_to_back() * 9 / 8); }

    // A single late return is forgiven: an interrupt causes that.
    static constexpr int late_cost = 4;

    const Channel* channel_ = nullptr;
    Time started_;
    Time last_seen_;
    Time asked_at_;
    Duration send_cost_{};
    bool grown_ = false;
    int lateness_ = late_cost + 1; // a program has to come back once before anything is held
};

} // namespace tern::reliable
