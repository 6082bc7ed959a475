// Reads datagrams from a socket, and parts those that the kernel has joined.
#pragma once

#include "base/bytes.hpp"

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

private:
    static constexpr std::size_t slot_count = 16;
    static constexpr std::size_t slot_size = 64 * KiB;

    struct Slot {
        iovec space;
        alignas(cmsghdr) std::array<std::byte, CMSG_SPACE(sizeof(int))> control;
    };

    void take(mmsghdr& message);

    std::unique_ptr<std::byte[]> memory_; // only the pages that are written become resident
    std::array<Slot, slot_count> slots_;
    std::array<mmsghdr, slot_count> messages_;
    std::vector<Bytes> datagrams_;
    bool expect_several_ = false;
};

} // namespace tern::udp
