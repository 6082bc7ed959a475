// What is known about the way to one peer on one rail. It is kept while the peer is idle, and so is small.
#pragma once

#include "reliable/wire.hpp"

#include <algorithm>

namespace tern::reliable {

// The estimator of RFC 6298. Samples include the time that the peer took to acknowledge.
class RoundTrip {
public:
    [[nodiscard]] Duration smoothed() const { return smoothed_ != 0 ? Duration(smoothed_) : assumed; }
    [[nodiscard]] Duration bound() const {
        return smoothed_ != 0 ? smoothed() + 4 * Duration(variation_) : 3 * assumed;
    }

    void sample(Duration measured) {
        const auto time = static_cast<std::int32_t>(std::clamp<Duration>(measured, 1ns, 2s).count());
        if (smoothed_ == 0) {
            smoothed_ = time;
            variation_ = time / 2;
        }
        variation_ += (std::abs(time - smoothed_) - variation_) / 4;
        smoothed_ += (time - smoothed_) / 8;
    }

private:
    static constexpr Duration assumed = 1ms;

    std::int32_t smoothed_ = 0;
    std::int32_t variation_ = 0;
};

// How many packets may be in flight.
//
// It shrinks by one for each packet lost, and so comes down to exactly what a full queue let through.
// Senders that share a bottleneck then lose about a packet each per round trip, and a path that loses a
// share p at random settles at 1/p packets, where halving would leave it 1/sqrt(p).
class CongestionWindow {
public:
    static constexpr std::uint16_t initial = 32;
    static constexpr std::uint16_t least = 4;

    [[nodiscard]] std::size_t size() const { return size_; }

    // A packet arrived while the window was in use.
    void grow() {
        if (step_ == 0) return widen(1);
        if (++round_ < size_) return;
        // Each round without loss doubles the step, so that freed capacity is soon found.
        step_ = lossy_ ? 1 : static_cast<std::uint8_t>(std::min({2 * step_, size_ / 4, 255}));
        widen(step_);
        round_ = 0;
        lossy_ = false;
    }

    void shrink() {
        size_ = std::max<std::uint16_t>(size_ - 1, least);
        step_ = 1;
        lossy_ = true;
    }

    void widen(std::size_t packets) {
        size_ = static_cast<std::uint16_t>(std::min(size_ + packets, greatest_window));
    }

private:
    std::uint16_t size_ = initial;
    std::uint16_t round_ = 0;
    std::uint8_t step_ = 0; // 0 until the first loss, while the window doubles in each round
    bool lossy_ = false;
};

// How far a packet may be overtaken before it counts as lost. It widens when that proves too hasty.
class ReorderTolerance {
public:
    [[nodiscard]] std::size_t turns() const { return std::size_t{3} << level(); }
    [[nodiscard]] Duration time(Duration round_trip) const { return round_trip * (5 + level()) / 4; }

    void note_loss() { score_ = static_cast<std::uint8_t>(std::max(score_ - 1, 0)); }
    void note_false_loss() { score_ = static_cast<std::uint8_t>(std::min(score_ + 16, 255)); }

private:
    [[nodiscard]] int level() const { return (score_ + 31) / 32; }

    std::uint8_t score_ = 0;
};

// The longest datagram that gets through, found from Tern's own packets as in RFC 8899: a router's word
// is often filtered, and a switch gives none.
class PathMtu {
public:
    // Tried beside the link's own MTU: what Ethernet, tunnels and InfiniBand commonly leave.
    static constexpr std::array<std::size_t, 9> common{512, 1024, 1232, 1352, 1452, 1472, 2048, 4096, 8952};

    PathMtu() = default;
    PathMtu(std::size_t trusted, std::size_t ceiling)
        : size_(static_cast<std::uint16_t>(std::min(trusted, ceiling))),
          ceiling_(static_cast<std::uint16_t>(ceiling)) {}

    [[nodiscard]] std::size_t size() const { return size_; }
    [[nodiscard]] std::size_t ceiling() const { return ceiling_; }

    // So many full packets are being sent. Says whether to probe for more room; ever less often if none is
    // found.
    bool due(std::size_t packets) {
        if (size_ == ceiling_) return false;
        if (packets < countdown_) {
            countdown_ = static_cast<std::uint16_t>(countdown_ - packets);
            return false;
        }
        countdown_ = static_cast<std::uint16_t>(1U << attempts_);
        if (attempts_ < 15) ++attempts_;
        return true;
    }

    void note_answer(std::size_t probe_size) {
        if (probe_size > size_ && probe_size <= ceiling_) size_ = static_cast<std::uint16_t>(probe_size);
    }
    void note_delivery(std::size_t packet_size) {
        if (carried(packet_size) >= suspected_) suspected_ = strikes_ = 0;
    }

    // A packet of this size has been lost once more, while a later one arrived. Says whether that has
    // happened so often, with none as long getting through, that the search starts again from the bottom.
    bool note_repeated_loss(std::size_t packet_size) {
        if (carried(packet_size) <= Link::least_mtu) return false;
        suspected_ = std::max(suspected_, carried(packet_size));
        if (++strikes_ < most_strikes) return false;
        *this = PathMtu(Link::least_mtu, ceiling_);
        return true;
    }

private:
    static constexpr std::uint8_t most_strikes = 7;

    [[nodiscard]] std::uint16_t carried(std::size_t packet_size) const {
        return static_cast<std::uint16_t>(std::min<std::size_t>(packet_size, size_));
    }

    std::uint16_t size_ = 0;
    std::uint16_t ceiling_ = 0;
    std::uint16_t suspected_ = 0;
    std::uint16_t countdown_ = 0;
    std::uint8_t attempts_ = 0;
    std::uint8_t strikes_ = 0;
};

struct Path {
    // After this many timeouts in a row, another rail is preferred.
    static constexpr std::uint8_t suspect_timeouts = 5;
    // A peer is trusted to empty its link's queue this often.
    static constexpr Duration drain_time = 250us;

    RouteId route{};
    RoundTrip round_trip;
    CongestionWindow window;
    PathMtu mtu;
    std::uint16_t peer_window = CongestionWindow::initial;
    Turn turn = turn_before_first;      // our latest
    Turn confirmed = turn_before_first; // the latest of ours that the peer has echoed
    Turn echo = turn_before_first;      // the peer's that arrived last
    ReorderTolerance tolerance;
    std::uint8_t timeouts = 0;
    std::uint8_t length = 0; // its shortest round trip, in drain times and rounded up; 0 if unknown

    void sample(Duration measured) {
        round_trip.sample(measured);
        const auto drains = std::clamp<Duration::rep>(measured / drain_time + 1, 1, UINT8_MAX);
        if (length == 0 || drains < length) length = static_cast<std::uint8_t>(drains);
    }

    // On a long path most packets in flight are on the wire, and take no room at the peer.
    [[nodiscard]] std::size_t room_at_peer() const {
        return std::size_t{peer_window} * std::max<std::size_t>(length, 1);
    }

    [[nodiscard]] bool routed() const { return mtu.size() != 0; }
    [[nodiscard]] bool suspect() const { return timeouts >= suspect_timeouts; }

    // By how many turns `confirmed` is later than this one of ours; negative if it is earlier.
    [[nodiscard]] int overtaken(Turn earlier) const {
        return static_cast<Turn>(turn - earlier) - static_cast<Turn>(turn - confirmed);
    }

    // Says whether the echo is news.
    bool confirm(Turn echoed) {
        if (overtaken(echoed) >= 0) return false;
        confirmed = echoed;
        return true;
    }
};

} // namespace tern::reliable
