// What could not be sent yet, peer by peer.
#pragma once

#include "base/pool.hpp"
#include "protocol/peer.hpp"

#include <list>

namespace tern {

// Control records go first, so that nothing that waits for credit or for room can hold up an answer.
struct Backlog : RequestHook {
    struct Control {
        RecordHeader header;
        std::array<std::byte, guaranteed_payload> payload;
    };

    [[nodiscard]] bool empty() const { return controls.empty() && messages.empty() && streams.empty(); }

    std::list<Control> controls;
    RequestList messages; // in the order they were started; only the first may be streaming
    RequestList streams;  // accepted rendezvous
    Peer* peer = nullptr;
};

class Outbox {
public:
    // Sends a control record of at most guaranteed_payload, now or later. The caller flushes.
    void post(Peer& peer, RecordHeader header, Bytes payload = {});
    void post(Peer& peer, RecordKind kind, std::uint32_t data) {
        post(peer, RecordHeader::make(kind, 0, data));
    }

    Backlog& backlog_of(Peer& peer);

    // Sends the control records that fit, and says whether any did.
    static bool send_controls(Backlog& backlog);

    // The backlog ends if it is empty.
    void tidy(Backlog& backlog);

    [[nodiscard]] bool empty() const { return backlogs_.empty(); }

    // `visit` may tidy the backlog that it is given.
    template <typename Visit>
    void for_each(Visit visit) {
        for (auto backlog = backlogs_.begin(); backlog != backlogs_.end();) visit(*backlog++);
    }

private:
    Pool<Backlog> pool_;
    boost::intrusive::list<Backlog, boost::intrusive::constant_time_size<false>> backlogs_;
};

} // namespace tern
