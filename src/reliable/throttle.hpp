// Spaces a sender's packets out where even the least window is too much.
#pragma once

#include "reliable/path.hpp"

namespace tern::reliable {

// Many senders with a few packets each overfill a short queue. Loss alone cannot tell that from a bad cable,
// so a sender slows only as far as the receiver's count of senders explains: to where all of them together
// keep two least windows in flight.
class Throttle {
public:
    [[nodiscard]] bool active() const { return interval_ != 0ns; }
    [[nodiscard]] Time ready_at() const { return ready_at_; }

    void note_senders(std::uint8_t count) { senders_ = count; }
    void note_sent(Time now) { ready_at_ = now + interval_; }

    // The two steps balance when one packet in fourteen is lost.
    void note_loss(Duration round_trip) {
        if (senders_ <= 2) return;
        const Duration unhindered = round_trip / CongestionWindow::least;
        interval_ = std::min(std::max(interval_, unhindered) * 3 / 2, longest(round_trip));
    }
    void note_arrival(Duration round_trip) {
        // The loss may have come while a computing receiver inflated the round trip. The count of senders
        // wavers, hence the slack.
        interval_ = std::min(interval_ - interval_ / 32, 4 * longest(round_trip));
        if (senders_ <= 2 || interval_ <= round_trip / CongestionWindow::least) interval_ = 0ns;
    }

private:
    [[nodiscard]] Duration longest(Duration round_trip) const {
        return round_trip / CongestionWindow::least * senders_ / 2;
    }

    Duration interval_{};
    Time ready_at_{};
    std::uint8_t senders_ = 0;
};

} // namespace tern::reliable
