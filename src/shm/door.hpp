// How local endpoints find each other: two abstract Unix sockets each, named after the endpoint.
// One hands its segment to callers of the same user that know its key. The other is its doorbell.
#pragma once

#include "base/address.hpp"
#include "base/descriptor.hpp"

#include <sys/types.h>

namespace tern::shm {

// Equal for processes that can reach each other's doors and would be let in.
decltype(Address::host) host_identity();

class Door {
public:
    explicit Door(const Address& owner);

    // Readable when a caller waits.
    [[nodiscard]] int listener() const { return listener_.get(); }
    // Gives `memory` to everyone who waits. Any thread may, without the endpoint's lock.
    // False if that takes a descriptor, and there is none to be had.
    [[nodiscard]] bool answer(const Descriptor& memory) const;

    // Readable once rung, until silenced.
    [[nodiscard]] int bell() const { return bell_.get(); }
    void silence() const;
    void ring(EndpointId other) const;

private:
    std::uint64_t key_;
    Descriptor listener_;
    Descriptor bell_;
};

// A call at another endpoint's door. It never blocks.
class Visit {
public:
    enum class Outcome : std::uint8_t { pending, answered, nobody_home };

    explicit Visit(const Address& host) : host_(host.id()), key_(host.key) {}

    // Throws if it is turned away.
    Outcome advance();

    // Readable when there is an answer; negative while the door is too crowded to queue at.
    [[nodiscard]] int descriptor() const { return socket_.get(); }

    // Once answered. The process number is 0 if this PID namespace cannot see it.
    [[nodiscard]] const Descriptor& memory() const { return memory_; }
    [[nodiscard]] pid_t process() const { return process_; }

private:
    EndpointId host_;
    std::uint64_t key_;
    Descriptor socket_;
    Descriptor memory_;
    pid_t process_ = 0;
};

} // namespace tern::shm
