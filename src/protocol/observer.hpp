// Sees each message leave and arrive, for a trace.
//
// The paths of a small message never ask whether there is one. An observed endpoint has no direct peers, and
// marks its whole messages as traced, which their receiver handles like openings.
#pragma once

#include "match/request.hpp"

namespace tern {

class Observer {
public:
    // Before each attempt to send a message's first record, and after one that succeeds. `open` is the send,
    // if it waits for an answer.
    virtual void sending() = 0;
    virtual void sent(PeerId peer, std::uint64_t tag, std::size_t length, const Request* open) = 0;

    // That record has met this receive, or become this unexpected message.
    virtual void arrived(const Request& request) = 0;
    virtual void matched(const Request& message, const Request& receive) = 0;

    // A matched receive, or a send that was open, is about to complete.
    virtual void ended(const Request& request) = 0;

protected:
    ~Observer() = default;
};

} // namespace tern
