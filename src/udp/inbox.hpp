// Reads datagrams from a socket, and parts those that the kernel has joined.
#pragma once

#include "base/bytes.hpp"
#include "udp/moderator.hpp"

#include <sys/socket.h>

#include <array>
#include <memory>
#include <vector>

namespace tern::udp {

class Inbox {
public:
    Inbox();
    Inbox(const Inbox&) = delete;

    // They stay valid until the next call.
    std::span<const Bytes> receive(int socket);
    // The next call reads the socket, whatever has come before.
    void end_rest() { resting_until_.reset(); }

private:
    static constexpr std::size_t slot_count = 16;
    static constexpr std::size_t slot_size = 64 * KiB;

    struct Slot {
        iovec space;
        alignas(cmsghdr) std::array<std::byte, CMSG_SPACE(sizeof(int))> control;
    };

    std::size_t read(int socket);
    void take(mmsghdr& message);
    void moderate(std::size_t count);

    std::unique_ptr<std::byte[]> memory_; // only the pages that are written become resident
    std::array<Slot, slot_count> slots_;
    std::array<mmsghdr, slot_count> messages_;
    std::vector<Bytes> datagrams_;
    bool expect_several_ = false;
    Moderator moderator_;
    std::optional<Time> resting_until_;
};

} // namespace tern::udp
