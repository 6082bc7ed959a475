// The records that two movers exchange. A record's `data` is its Step.
//
//   receiver                         sender
//      | ----------- connect ---------> |   RC only, when the two have no connection on the rail
//      | <--------- connected --------- |
//      | ----------- request ---------> |   one for each window; the tag names the window
//      | <=== RDMA write, datagrams === |
//      | <----------- reply ----------- |   exactly one, after which the sender leaves the window alone
//
// A sender that is already writing to this receiver may answer an RC request otherwise, so that both ends
// share the work, which counts where the kernel moves the bytes:
//
//      | <----------- lent ------------ |   in place of the reply
//      | <======== RDMA read ========== |
//      | ---------- returned ---------> |   whether or not the read succeeded
#pragma once

#include "base/address.hpp"
#include "base/record.hpp"

namespace tern::verbs {

enum class Step : std::uint32_t { connect, connected, request, reply, lent, returned };

enum class Outcome : std::uint8_t {
    done,
    busy,      // no queue pair is free, or the path is not known yet
    stale,     // the sender has recycled the connection
    too_long,  // the chunks exceed the path's MTU
    no_memory, // the sender cannot register its buffer
    broken,    // the rail is missing, down or failing
    overdue,   // the adapter neither moved it nor failed
};

// In connect and connected.
struct Handshake {
    VerbsContact contact;       // with the RC queue pair
    std::uint32_t first_packet; // the receiver's choice
    std::uint32_t longest;      // the port's limit on one message
    std::uint32_t rail;
    Outcome outcome;
    std::uint8_t mtu; // an ibv_mtu: the most that the receiver takes, then the sender's choice
    std::uint8_t ack_delay;
    std::uint8_t migrates;
};

struct Request {
    std::uint64_t offset; // in the message
    std::uint64_t target; // RC: the window's address
    std::uint32_t length;
    std::uint32_t key; // RC: the window's remote key; UD: the queue key
    Handle send;
    std::uint16_t rail;
    std::uint16_t readable; // RC: 1 if the key also lets the sender read, to confirm its write
};

inline constexpr std::size_t most_chunks = 256;

class ChunkSet {
public:
    [[nodiscard]] bool has(std::size_t chunk) const { return (words_[chunk / 64] & bit(chunk)) != 0; }
    void add(std::size_t chunk) { words_[chunk / 64] |= bit(chunk); }
    void remove(std::size_t chunk) { words_[chunk / 64] &= ~bit(chunk); }

    [[nodiscard]] std::size_t size() const {
        int count = 0;
        for (const std::uint64_t word : words_) count += std::popcount(word);
        return static_cast<std::size_t>(count);
    }

private:
    static std::uint64_t bit(std::size_t chunk) { return std::uint64_t{1} << (chunk % 64); }

    std::array<std::uint64_t, most_chunks / 64> words_{};
};

// Follows a Request that is to be met with datagrams. Each carries one chunk, in rising order, and has
// `label` plus the chunk's number as its immediate data.
struct Scatter {
    VerbsContact contact; // with the queue pair that they land on
    std::uint32_t chunk_size;
    std::uint32_t label;
    ChunkSet wanted;
};

struct ScatterRequest {
    Request request;
    Scatter scatter;
};
static_assert(sizeof(ScatterRequest) <= guaranteed_payload);

struct Reply {
    Outcome outcome;
    std::uint8_t mtu; // with too_long
};

struct Loan {
    std::uint64_t source; // the window's address at the sender
    std::uint32_t key;
    std::uint32_t zero;
};

template <typename Span>
Span chunk_of(Span window, std::size_t chunk_size, std::size_t chunk) {
    const Span rest = window.subspan(chunk * chunk_size);
    return rest.first(std::min(rest.size(), chunk_size));
}

constexpr std::size_t chunks_in(std::size_t length, std::size_t chunk_size) {
    return (length + chunk_size - 1) / chunk_size;
}

} // namespace tern::verbs
