// Writes datagrams to a socket in as few calls, and as few pieces, as it can.
#pragma once

#include "base/link.hpp"
#include "udp/ip_address.hpp"

#include <sys/socket.h>

#include <memory>

namespace tern::udp {

class Outbox {
public:
    // What the kernel segments in one go.
    static constexpr std::size_t most_datagrams = 64;
    static constexpr std::size_t most_bytes = 65507;

    struct Result {
        std::size_t taken;
        int error; // why some of those were dropped, or 0
    };

    explicit Outbox(bool can_segment) : can_segment_(can_segment) {}

    // `to` is null for a connected socket.
    Result send(int socket, SocketAddress* to, std::span<const Datagram> datagrams);

private:
    // Datagrams of one length, and perhaps a last shorter one, which pass through the kernel as one.
    struct Run {
        std::size_t count;
        alignas(cmsghdr) std::array<std::byte, CMSG_SPACE(sizeof(std::uint16_t))> control;
    };

    std::size_t prepare(SocketAddress* to, std::span<const Datagram> datagrams);
    [[nodiscard]] std::size_t run_length(std::span<const Datagram> datagrams) const;
    void gather(std::span<const Datagram> run, msghdr& message);
    long submit(int socket, std::span<mmsghdr> messages);

    bool can_segment_;
    std::array<Run, most_datagrams> runs_;
    std::array<mmsghdr, most_datagrams> messages_;
    std::array<iovec, 2 * most_datagrams> pieces_;
    std::size_t pieces_used_ = 0;
    std::unique_ptr<std::byte[]> stage_ = std::make_unique_for_overwrite<std::byte[]>(most_bytes);
    std::size_t stage_used_ = 0;
};

} // namespace tern::udp
