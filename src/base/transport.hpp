// The contract between the protocol above and the transports below.
//
// A transport's channel to one peer offers, by static dispatch:
//
//   size_t max_payload()                                 at least guaranteed_payload
//   bool   try_send(RecordHeader, Bytes, Departure)      copies one record; false if there is no room
//   size_t try_stream(Handle, Bytes, Custody)            takes as much as there is room for, as pieces;
//                                                        a network sends the last of them at the flush
//
// Beyond that, each channel's header lists the few hints that only it takes.
//
// The caller keeps what was not taken, and tries again after the next poll. All of it runs under the
// endpoint's lock. A sink may send from within any of its calls, but never polls.
#pragma once

#include "base/address.hpp"
#include "base/clock.hpp"
#include "base/record.hpp"

#include <string_view>
#include <vector>

namespace tern {

// The reasons for a loss that show no failure of the peer.
inline constexpr const char* peer_closed = "closed its endpoint";
inline constexpr const char* peer_absent = "has exited, or closed its endpoint"; // before any contact

enum class Departure : std::uint8_t {
    now,      // a blocking send
    may_hold, // an isend, which may wait briefly for the rest of a burst
    at_flush  // more follows, and the caller flushes before it returns to the program
};

enum class Custody : std::uint8_t {
    copy,
    // A network may read the bytes again, until its channel's give_back() or until it reports the peer lost.
    borrow
};

// Where a transport delivers.
class RecordSink {
public:
    // A sender that holds this endpoint's key has given its own address.
    virtual PeerId introduce(const Address& address) = 0;
    [[nodiscard]] virtual const Address& address_of(PeerId peer) const = 0;

    // Whole records, end to end with no padding. The sink checks every length.
    virtual void receive_packed(PeerId peer, Bytes records) = 0;
    // False if the program now has all that it waits for, so that the next record can wait.
    virtual bool receive(PeerId peer, RecordHeader header, Bytes payload) = 0;

    // Nothing more will come from the peer. `reason` completes "rank 3 on host b ...".
    virtual void lose(PeerId peer, std::string_view reason) = 0;

protected:
    ~RecordSink() = default;
};

// A matched rendezvous, as its receiver sees it.
struct Fetch {
    Handle receive;
    Handle send;
    std::uint64_t source;     // the address of the sender's buffer, in the sender's memory
    MutableBytes destination; // never empty, and no longer than the message
};

// What a bulk mover may ask of the protocol.
class BulkClient {
public:
    [[nodiscard]] virtual const Address& address_of(PeerId peer) const = 0;

    // Sends a RecordKind::bulk record of at most guaranteed_payload, in order, to the peer's mover.
    virtual void send_to_mover(PeerId peer, std::uint32_t data, std::uint64_t tag, Bytes payload) = 0;

    // The buffer of an open send to that peer; empty if the handle names none. It stays valid until
    // BulkMover::end_send.
    virtual Bytes lend(PeerId peer, Handle send) = 0;

    // The fetch is over, and neither mover will touch its buffers again. The first `moved` bytes
    // are in place; the protocol copies any others.
    virtual void fetched(PeerId peer, Handle receive, std::size_t moved) = 0;

protected:
    ~BulkClient() = default;
};

// Moves a rendezvous from buffer to buffer without records. It is only ever an optimisation.
class BulkMover {
public:
    virtual ~BulkMover() = default;

    // False declines. Otherwise BulkClient::fetched follows, from a later call.
    virtual bool fetch(PeerId peer, const Fetch& fetch) = 0;
    // A record from the peer's mover; false if it is malformed.
    virtual bool receive(PeerId peer, RecordHeader header, Bytes payload) = 0;
    // A send whose buffer was lent is about to complete.
    virtual void end_send(PeerId /*peer*/, Handle /*send*/) {}
    // The peer is lost: on return, nothing touches the buffers of its transfers.
    virtual void forget(PeerId peer) = 0;

    // Whether poll() has nothing to do.
    [[nodiscard]] virtual bool idle() const = 0;
    // Whether anything happened.
    virtual bool poll(Time now) = 0;
    // Before a sleep: makes work wake one of descriptors(), and says when to poll at the latest.
    virtual Time arm(Time /*now*/) { return never; }
    [[nodiscard]] virtual std::vector<int> descriptors() const { return {}; }

    virtual void register_memory(MutableBytes /*buffer*/) {}
    virtual void release_memory(std::byte* /*start*/) {}
};

} // namespace tern
