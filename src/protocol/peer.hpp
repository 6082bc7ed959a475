// What the protocol remembers of a peer that it has talked to.
#pragma once

#include "match/request.hpp"
#include "protocol/path.hpp"

namespace tern {

struct Backlog;

// The receiver's view of the credit that one sender holds.
struct Account {
    std::int32_t granted = 0; // given, and not yet seen to be spent
    std::int32_t low = 0;     // below this, give more
    std::int32_t counted = 0; // what `granted` was when the pool last took note
    std::int32_t window = 0;  // what the last grant filled it to
};

struct Peer : Path {
    Peer(PeerId number, Path path) : Path(path), id(number) {}

    // As a sender to the peer
    bool asked : 1 = false;   // for credit, and has no answer yet
    bool refused : 1 = false; // so sends without credit go as envelopes
    // As a receiver from it
    bool recalled : 1 = false;
    bool starved : 1 = false;
    bool borrows : 1 = false; // has needed more than its allowance

    bool watched : 1 = false;
    bool lost : 1 = false;
    bool direct = false; // by shared memory, and unobserved

    PeerId id;
    std::uint32_t credit = 0;
    Account account;
    Backlog* backlog = nullptr; // only while something is in it
    Request* inflow = nullptr;  // the eager message whose pieces are arriving
};

} // namespace tern
