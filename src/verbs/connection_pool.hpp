// A bounded set of RC queue pairs on one rail, each of which carries data one way for one peer at a time.
#pragma once

#include "verbs/bulk_wire.hpp"
#include "verbs/rail.hpp"

#include <list>

namespace tern::verbs {

// When work that is posted now is given up. An adapter whose link is paused for good sends nothing, so it
// runs out of no retries, and completes nothing either.
inline Time completion_deadline(std::size_t bytes_in_flight) {
    return Clock::now() + 5s + 1s * (bytes_in_flight / (4 * MiB));
}

struct Connection {
    Connection(const Port& port, CompletionQueue& completions, std::uint32_t depth)
        : pair(port, completions, IBV_QPT_RC, {depth, 1, 1, 1, 0}) {}

    void hold() { ++users; }
    void let_go() {
        --users;
        last_use = Clock::now();
    }

    QueuePair pair;
    std::optional<PeerId> peer;
    unsigned users = 0; // windows, or a handshake
    Time last_use;
    std::uint32_t first_packet = 0;
    std::size_t longest = 0; // what both ports take as one message
};

class ConnectionPool {
public:
    // No queue is made until it is needed. `entries` is for the completion queue, and `depth` for each send
    // queue.
    ConnectionPool(Rail& rail, std::size_t entries, std::uint32_t depth)
        : rail_(rail), entries_(std::min(entries, static_cast<std::size_t>(rail.port().limits().max_cqe))),
          depth_(depth), channel_(open_channel(rail.port())) {}

    // This and claim() throw Error if the adapter has no room.
    CompletionQueue& completions();
    std::span<ibv_wc> poll(std::span<ibv_wc> room) {
        return completions_ ? completions_->poll(room) : room.first(0);
    }
    void arm(Time now) {
        if (completions_) completions_->arm(now);
    }
    [[nodiscard]] int descriptor() const { return channel_->fd; }

    Connection* find(PeerId peer);
    // A queue pair in the reset state, which replaces the peer's idle one; null if all are in use.
    Connection* claim(PeerId peer);
    static void close(Connection& connection);

    // This end's half of a handshake.
    [[nodiscard]] Handshake offer(const Connection& connection, std::uint32_t rail) const;
    // Connects to the peer's half, and gives the terms; nothing while the path is not known.
    // Throws Error if the two cannot be connected.
    std::optional<Terms> establish(Connection& connection, const Handshake& peer, unsigned access,
                                   std::size_t rails) const;

private:
    Rail& rail_;
    std::size_t entries_;
    std::uint32_t depth_;
    CompletionChannel channel_;
    std::optional<CompletionQueue> completions_;
    std::list<Connection> connections_;
};

} // namespace tern::verbs
