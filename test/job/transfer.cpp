#include "transfer.hpp"

#include <cinttypes>

namespace tern::test {
namespace {

void verify_message(const Buffer& buffer, const tern_status_t& status, int sender, Message message) {
    if (status.peer != sender || status.data != static_cast<std::uint32_t>(message.number) ||
        status.length != message.length || status.tag != message.tag)
        fail("expected message %" PRIu64 " from rank %d with tag %" PRIu64
             " and %zu bytes, but got message %u "
             "from rank %d with tag %" PRIu64 " and %zu bytes",
             message.number, sender, message.tag, message.length, status.data, status.peer, status.tag,
             status.length);
    const std::size_t right = Payload(sender, message.number).matching(buffer.first(message.length));
    if (right != message.length)
        fail("message %" PRIu64 " from rank %d is wrong at byte %zu of %zu", message.number, sender, right,
             message.length);
    if (!buffer.untouched_beyond(message.length))
        fail("message %" PRIu64 " from rank %d wrote outside its %zu bytes", message.number, sender,
             message.length);
}

} // namespace

Send::Send(const Job& job, int destination, Message message, std::uint64_t flags, std::size_t offset)
    : endpoint(job.endpoint), buffer(message.length, Payload(job.rank, message.number), offset) {
    CHECK_OK(tern_isend(endpoint, buffer.data(), buffer.size(), destination, message.tag,
                        flags | TERN_SEND_DATA(message.number), nullptr, &request));
}

tern_result_t Send::outcome() {
    const tern_result_t result = tern_wait(endpoint, &request, nullptr);
    std::memset(buffer.data(), 0xdd, buffer.size());
    return result;
}

Receive::Receive(const Job& job, int source, std::size_t capacity, std::uint64_t tag, std::uint64_t mask,
                 std::size_t offset)
    : endpoint(job.endpoint), buffer(capacity, offset) {
    CHECK_OK(tern_irecv(endpoint, buffer.data(), capacity, source, tag, mask, nullptr, &request));
}

Receive::Receive(const Job& job, tern_message_t* message, std::size_t capacity)
    : endpoint(job.endpoint), buffer(capacity) {
    CHECK_OK(tern_imrecv(endpoint, buffer.data(), capacity, &message, nullptr, &request));
}

void Receive::verify(int sender, Message message) const { verify_message(buffer, status, sender, message); }

void send(const Job& job, int destination, Message message, std::uint64_t flags) {
    const Buffer buffer(message.length, Payload(job.rank, message.number));
    CHECK_OK(tern_send(job.endpoint, buffer.data(), buffer.size(), destination, message.tag,
                       flags | TERN_SEND_DATA(message.number)));
}

void receive(const Job& job, int sender, Message message) {
    const Buffer buffer(message.length);
    tern_status_t status{};
    CHECK_OK(
        tern_recv(job.endpoint, buffer.data(), buffer.size(), sender, message.tag, TERN_EXACT_TAG, &status));
    verify_message(buffer, status, sender, message);
}

void circulate(const Job& job, Message message) {
    Send outgoing(job, job.next(), message);
    receive(job, job.previous(), message);
    outgoing.finish();
}

} // namespace tern::test
