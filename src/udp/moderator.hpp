// Decides when the socket is better left alone for a moment, as an adapter moderates its interrupts.
#pragma once

#include "base/clock.hpp"

#include <algorithm>
#include <cstddef>
#include <utility>

namespace tern::udp {

// Without receive offload, another core queues a stream's datagrams one by one. A reader that takes each as
// it comes pulls the socket's cache lines away from that core every time, and so slows the stream. Only a
// dense run of long datagrams counts as a stream: an exchange of messages never rests.
class Moderator {
public:
    static constexpr Duration rest = 25us;

    // So many long datagrams have been read, each by itself. Says whether to rest.
    bool note_long(std::size_t count, Time now) {
        const Duration idle = now - std::exchange(last_, now);
        lead_ = std::clamp(lead_ + static_cast<int>(count) * spacing - idle, 0ns, 4 * least_lead);
        return lead_ >= least_lead;
    }

    // Any other may be the end of a message.
    void note_other() { lead_ /= 2; }

private:
    static constexpr Duration spacing = 3us; // of the slowest stream
    static constexpr Duration least_lead = 128 * spacing;

    Time last_{};
    Duration lead_{}; // over that stream
};

} // namespace tern::udp
