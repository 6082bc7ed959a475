#include "udp/outbox.hpp"

#include <netinet/udp.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>

namespace tern::udp {
namespace {

// The kernel spends as long on each piece as a copy of this many bytes takes here.
constexpr std::size_t least_worthy_piece = 1024;

} // namespace

Outbox::Result Outbox::send(int socket, SocketAddress* to, std::span<const Datagram> datagrams) {
    datagrams = datagrams.first(std::min(datagrams.size(), most_datagrams));
    const std::size_t run_count = prepare(to, datagrams);
    Result result{};
    for (std::size_t next = 0; next < run_count;) {
        long sent = submit(socket, std::span(messages_).first(run_count).subspan(next));
        if (sent < 0) {
            if (errno == EAGAIN || errno == ENOBUFS || errno == ENOMEM || errno == EINTR) break;
            // The device or a tunnel cannot take segments. They are offered again, and then go singly.
            if (errno == EIO && runs_[next].count > 1) {
                can_segment_ = false;
                break;
            }
            result.error = errno;
            sent = 1;
        }
        for (; sent != 0; --sent) result.taken += runs_[next++].count;
    }
    return result;
}

// Makes a message of each run, and says how many.
std::size_t Outbox::prepare(SocketAddress* to, std::span<const Datagram> datagrams) {
    pieces_used_ = stage_used_ = 0;
    std::size_t index = 0;
    for (; !datagrams.empty(); ++index) {
        Run& run = runs_[index];
        run.count = run_length(datagrams);
        msghdr& message = messages_[index].msg_hdr;
        message = {.msg_name = to, .msg_namelen = to != nullptr ? to->size() : 0};
        gather(datagrams.first(run.count), message);
        if (run.count > 1) {
            const auto segment = static_cast<std::uint16_t>(datagrams.front().size());
            run.control = {};
            message.msg_control = run.control.data();
            message.msg_controllen = run.control.size();
            cmsghdr* const control = CMSG_FIRSTHDR(&message);
            control->cmsg_len = CMSG_LEN(sizeof segment);
            control->cmsg_level = SOL_UDP;
            control->cmsg_type = UDP_SEGMENT;
            std::memcpy(CMSG_DATA(control), &segment, sizeof segment);
        }
        datagrams = datagrams.subspan(run.count);
    }
    return index;
}

std::size_t Outbox::run_length(std::span<const Datagram> datagrams) const {
    if (!can_segment_) return 1;
    const std::size_t segment = datagrams.front().size();
    std::size_t bytes = segment;
    std::size_t count = 1;
    while (count < datagrams.size()) {
        const std::size_t size = datagrams[count].size();
        bytes += size;
        if (size > segment || bytes > most_bytes) break;
        ++count;
        if (size < segment) break;
    }
    return count;
}

void Outbox::gather(std::span<const Datagram> run, msghdr& message) {
    iovec* const first = &pieces_[pieces_used_];
    std::size_t count = 0;
    std::size_t bytes = 0;
    const std::byte* end = nullptr;
    for (const Datagram& datagram : run) {
        for (const Bytes part : {datagram.head, datagram.body}) {
            if (part.empty()) continue;
            if (part.data() != end) first[count++] = {const_cast<std::byte*>(part.data()), 0};
            first[count - 1].iov_len += part.size();
            end = part.data() + part.size();
            bytes += part.size();
        }
    }

    if (count > 1 && bytes < count * least_worthy_piece && stage_used_ + bytes <= most_bytes) {
        std::byte* const start = &stage_[stage_used_];
        for (const iovec& piece : std::span(first, count)) {
            std::memcpy(&stage_[stage_used_], piece.iov_base, piece.iov_len);
            stage_used_ += piece.iov_len;
        }
        *first = {start, bytes};
        count = 1;
    }
    message.msg_iov = first;
    message.msg_iovlen = count;
    pieces_used_ += count;
}

// Says how many were sent, or -1.
long Outbox::submit(int socket, std::span<mmsghdr> messages) {
    const msghdr& first = messages.front().msg_hdr;
    if (messages.size() > 1 || first.msg_iovlen != 1 || first.msg_control != nullptr)
        return syscall(SYS_sendmmsg, socket, messages.data(), messages.size(), MSG_DONTWAIT);
    const long size = syscall(SYS_sendto, socket, first.msg_iov->iov_base, first.msg_iov->iov_len,
                              MSG_DONTWAIT, first.msg_name, first.msg_namelen);
    return size < 0 ? -1 : 1;
}

} // namespace tern::udp
