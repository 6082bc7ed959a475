#include "udp/inbox.hpp"

#include <netinet/in.h>
#include <netinet/udp.h>
#include <sys/syscall.h>
#include <unistd.h>

namespace tern::udp {

Inbox::Inbox() : memory_(std::make_unique_for_overwrite<std::byte[]>(slot_count * slot_size)) {
    for (std::size_t i = 0; i < slot_count; ++i) {
        Slot& slot = slots_[i];
        slot.space = {&memory_[i * slot_size], slot_size};
        messages_[i] = {{.msg_iov = &slot.space,
                         .msg_iovlen = 1,
                         .msg_control = slot.control.data(),
                         .msg_controllen = slot.control.size()}};
    }
}

std::span<const Bytes> Inbox::receive(int socket) {
    if (resting_until_ && Clock::now() < *resting_until_) return {};
    end_rest();
    datagrams_.clear();
    const std::size_t count = read(socket);
    for (mmsghdr& message : std::span(messages_).first(count)) take(message);
    // Asking for several costs a lone datagram a second look, and long ones would push each other out of
    // the cache.
    expect_several_ = count != 0 && messages_[0].msg_len < slot_size / 4;
    if (count != 0) moderate(count);
    return datagrams_;
}

// Says how many slots it filled.
std::size_t Inbox::read(int socket) {
    if (expect_several_)
        return std::max(syscall(SYS_recvmmsg, socket, messages_.data(), slot_count, MSG_DONTWAIT, nullptr),
                        0L);
    const long size = syscall(SYS_recvmsg, socket, &messages_[0].msg_hdr, MSG_DONTWAIT);
    if (size < 0) return 0;
    messages_[0].msg_len = static_cast<unsigned>(size);
    return 1;
}

void Inbox::moderate(std::size_t count) {
    const bool joined = datagrams_.size() != count;
    if (joined || datagrams_.back().size() < KiB) return moderator_.note_other();
    const Time now = Clock::now();
    if (moderator_.note_long(count, now) && count < slot_count) resting_until_ = now + Moderator::rest;
}

void Inbox::take(mmsghdr& message) {
    Bytes bytes(static_cast<const std::byte*>(message.msg_hdr.msg_iov->iov_base), message.msg_len);
    int segment = 0;
    if (const cmsghdr* control = CMSG_FIRSTHDR(&message.msg_hdr);
        control != nullptr && control->cmsg_level == SOL_UDP && control->cmsg_type == UDP_GRO)
        std::memcpy(&segment, CMSG_DATA(control), sizeof segment);
    message.msg_hdr.msg_controllen = sizeof(Slot::control);

    while (segment > 0 && bytes.size() > static_cast<std::size_t>(segment)) {
        datagrams_.push_back(bytes.first(segment));
        bytes = bytes.subspan(segment);
    }
    datagrams_.push_back(bytes);
}

} // namespace tern::udp
