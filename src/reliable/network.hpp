// Ordered, reliable records to any number of peers, over the datagram links of one transport.
#pragma once

#include "base/context.hpp"
#include "base/transport.hpp"

#include <functional>
#include <memory>
#include <vector>

namespace tern {
class Link;
}

namespace tern::reliable {

class Engine;

// The way to one peer, as base/transport.hpp describes it. It lives as long as its network.
class Channel {
public:
    Channel(const Channel&) = delete;

    // It follows the path's MTU. A payload that it once allowed is always taken.
    [[nodiscard]] std::size_t max_payload() const { return max_payload_; }

    bool try_send(RecordHeader header, Bytes payload, Departure departure) {
        if (departure == Departure::now || sizeof header + payload.size() > room_)
            return send_slowly(header, payload, departure);
        append(header, payload);
        return true;
    }

    std::size_t try_stream(Handle handle, Bytes bytes, Custody custody);

    // An isend that was given as several records is complete. In place of a flush, it leaves as
    // Departure::may_hold says.
    void end_isend();

    // Whether any packet still waits to leave for the first time.
    [[nodiscard]] bool has_unsent() const;

    // The bytes that this stream lent are not read again.
    void give_back(Handle handle);

protected:
    Channel() = default;
    ~Channel() = default;

private:
    friend Engine;

    bool send_slowly(RecordHeader header, Bytes payload, Departure departure);

    void append(RecordHeader header, Bytes payload) {
        std::byte* const start = cursor_;
        const std::size_t size = sizeof header + payload.size();
        cursor_ += size;
        room_ = static_cast<std::uint16_t>(room_ - size);
        std::memcpy(start, &header, sizeof header);
        copy_bytes(start + sizeof header, payload);
    }

    // The free end of the open packet, if there is one. Something is always due to send an open packet:
    // a flush, or the acknowledgement that opens the window.
    std::byte* cursor_ = nullptr;
    std::uint16_t room_ = 0;
    std::uint16_t max_payload_ = guaranteed_payload;
};

// Gives what a peer's Network::rail_list() was, or nothing if that is not known.
using RailFinder = std::function<std::vector<std::byte>(PeerId)>;

class Network {
public:
    // Each link is a rail. `own` is complete, and outlives the network.
    Network(Context& context, const Address& own, std::vector<std::unique_ptr<Link>> links, RecordSink& sink,
            Time (*clock)());
    ~Network();

    // An address holds only the first rail. With these, two endpoints can first meet on another while that
    // one is down. The list is empty if there is no other.
    [[nodiscard]] Bytes rail_list() const;
    void find_rails_with(RailFinder finder);

    // Made on first use.
    Channel& channel(PeerId peer);

    // Receives, resends and acknowledges, then flushes. Says whether anything happened.
    bool poll();
    // Sends what is being held.
    void flush();
    // Whether any record has been held since the last call. While so, the helper thread looks in often
    // enough to send it within 1 ms.
    bool take_held();

    // A request depends on this peer: probe it if it has been silent. Called several times a second.
    void watch(PeerId peer);

    // Before a sleep: sends what is held or owed, makes a packet wake one of descriptors(), and says
    // when to poll at the latest. The caller polls once more before it sleeps.
    Time arm();
    [[nodiscard]] std::vector<int> descriptors() const;

    // Whether every record has been acknowledged, or its peer lost.
    [[nodiscard]] bool settled() const;

    // Tells the peers that this endpoint is closing. Poll until closed(), which comes promptly even if they
    // have gone. A job whose ranks have all settled needs neither.
    void start_closing();
    [[nodiscard]] bool closed() const;

private:
    std::unique_ptr<Engine> engine_;
};

} // namespace tern::reliable
