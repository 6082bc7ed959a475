#include "verbs/datagram_queues.hpp"

#include <algorithm>
#include <numeric>

namespace tern::verbs {
namespace {

// A failed completion does not say which queue it came from.
constexpr std::uint64_t receive_flag = std::uint64_t{1} << 63;

constexpr std::size_t fewest_receives = 8;
constexpr std::size_t fewest_sends = 4;

ibv_qp_cap capacities(const Port& port, const QueueSizes& sizes) {
    return {.max_send_wr = static_cast<std::uint32_t>(sizes.sends),
            .max_recv_wr = static_cast<std::uint32_t>(sizes.receives),
            .max_send_sge = 2,
            .max_recv_sge = 1,
            .max_inline_data = static_cast<std::uint32_t>(port.context().settings.verbs_inline)};
}

} // namespace

std::size_t QueueSizes::locked_bytes() const {
    constexpr std::size_t per_entry = 256;
    const std::size_t rounding = 4 * page_size();
    return buffer_bytes() + (receives + sends) * per_entry + rounding;
}

// Many short buffers keep more peers moving than a few long ones.
bool QueueSizes::shrink() {
    if (receives <= 32 && mtu > KiB) {
        mtu /= 2;
        return true;
    }
    if (receives <= fewest_receives && sends <= fewest_sends) return false;
    receives = std::max(receives / 2, fewest_receives);
    sends = std::max(sends / 2, fewest_sends);
    return true;
}

DatagramQueues::DatagramQueues(Port& port, Paths& paths, QueueSizes sizes)
    : port_(port), paths_(paths), sizes_(sizes), receive_batch_(std::min(sizes.receives / 4, longest_chain)),
      signal_interval_(port.must_signal_all() ? 1 : std::min(sizes.sends / 2, longest_chain)),
      buffers_(port, sizes.buffer_bytes()), channel_(open_channel(port)),
      completions_(port, sizes.receives + sizes.sends, channel_.get()),
      pair_(port, completions_, IBV_QPT_UD, capacities(port, sizes)), paths_epoch_(port.epoch()),
      slots_(sizes.sends), spent_(sizes.receives) {
    std::iota(spent_.begin(), spent_.end(), 0);
    pair_.start_datagrams(queue_key);
    repost();
}

LinkTraits DatagramQueues::traits() const {
    return {.mtu = sizes_.mtu,
            .usual_mtu = sizes_.mtu,
            .capacity = sizes_.receives - 2 * receive_batch_,
            .batch = std::min(sizes_.sends / 2, longest_chain),
            .least_timeout = 500us};
}

std::byte* DatagramQueues::send_buffer(std::uint64_t send) const {
    return buffers_.data() + slot_of(send) * sizes_.mtu;
}

std::byte* DatagramQueues::receive_buffer(std::uint64_t index) const {
    return buffers_.data() + sizes_.sends * sizes_.mtu + index * (QueueSizes::headroom + sizes_.mtu) +
           QueueSizes::headroom;
}

std::size_t DatagramQueues::send(Path& path, std::uint32_t queue_pair, std::span<const Datagram> datagrams) {
    std::size_t taken = 0;
    while (taken < datagrams.size() && posted_ - finished_ < sizes_.sends && pair_.sound())
        taken += post_chain(path, queue_pair, datagrams.subspan(taken));
    return taken;
}

std::size_t DatagramQueues::post_chain(Path& path, std::uint32_t queue_pair,
                                       std::span<const Datagram> datagrams) {
    const std::size_t count =
        std::min({datagrams.size(), longest_chain, sizes_.sends - (posted_ - finished_)});
    std::array<ibv_send_wr, longest_chain> requests;
    std::array<std::array<ibv_sge, 2>, longest_chain> segments;
    std::size_t chained = 0;

    for (const Datagram& datagram : datagrams.first(count)) {
        const std::size_t size = datagram.size();
        if (size > bytes_in(path.mtu)) [[unlikely]]
            continue;
        const std::uint64_t send = posted_++;
        slots_[slot_of(send)] = {&path, false};

        ibv_send_wr& request = requests[chained];
        request.wr_id = send;
        request.next = &request + 1;
        request.sg_list = segments[chained++].data();
        request.opcode = IBV_WR_SEND;
        request.wr.ud = {path.ready, queue_pair, queue_key};
        if (size <= pair_.most_inline()) {
            request.sg_list[0] = segment(datagram.head.data(), datagram.head.size(), 0);
            request.sg_list[1] = segment(datagram.body.data(), datagram.body.size(), 0);
            request.num_sge = datagram.body.empty() ? 1 : 2;
            request.send_flags = IBV_SEND_INLINE;
        } else {
            std::byte* buffer = send_buffer(send);
            copy_bytes(buffer, datagram.head);
            copy_bytes(buffer + datagram.head.size(), datagram.body);
            request.sg_list[0] = segment(buffer, size, buffers_.key());
            request.num_sge = 1;
            request.send_flags = 0;
        }
        // Only a polled completion frees slots, so a full queue must always hold a signalled send.
        if (posted_ - signalled_ >= signal_interval_) {
            request.send_flags |= IBV_SEND_SIGNALED;
            signalled_ = posted_;
        }
    }
    if (chained == 0) return count;

    requests[chained - 1].next = nullptr;
    paths_.stamp(path);
    ibv_send_wr* refused = nullptr;
    if (const int error = ibv_post_send(pair_.get(), requests.data(), &refused); error != 0) [[unlikely]] {
        if (refused != nullptr) posted_ = refused->wr_id;
        signalled_ = std::min(signalled_, posted_);
        paths_.suspend(path, "cannot post a send: " + std::generic_category().message(error));
        pair_.mark_failed();
    }
    return count;
}

std::span<const Bytes> DatagramQueues::receive() {
    if (spent_.size() >= receive_batch_ && pair_.sound()) repost();

    std::array<ibv_wc, longest_chain> room;
    std::size_t count = 0;
    // A caller that is given nothing may sleep, so nothing may be left behind finished sends.
    for (bool more = true; more && count == 0;) {
        const std::span<ibv_wc> completions = completions_.poll(std::span(room).first(receive_batch_));
        more = completions.size() == receive_batch_;
        for (const ibv_wc& completion : completions) {
            const bool succeeded = completion.status == IBV_WC_SUCCESS;
            if (!succeeded) [[unlikely]]
                note_failure(completion);
            if ((completion.wr_id & receive_flag) == 0) {
                finish_send(completion.wr_id);
                continue;
            }
            const auto index = static_cast<std::uint32_t>(completion.wr_id);
            spent_.push_back(index);
            if (succeeded)
                arrived_[count++] = {receive_buffer(index), completion.byte_len - route_header_size};
        }
    }
    repair_if_needed();
    return std::span(arrived_).first(count);
}

void DatagramQueues::finish_send(std::uint64_t send) {
    if (!port_.must_signal_all()) {
        finished_ = send + 1;
        return;
    }
    slots_[slot_of(send)].done = true;
    while (finished_ != posted_ && slots_[slot_of(finished_)].done) ++finished_;
}

void DatagramQueues::repost() {
    std::array<ibv_recv_wr, longest_chain> requests;
    std::array<ibv_sge, longest_chain> segments;
    for (std::size_t first = 0; first < spent_.size(); first += longest_chain) {
        const std::size_t count = std::min(longest_chain, spent_.size() - first);
        for (std::size_t i = 0; i < count; ++i) {
            const std::uint32_t index = spent_[first + i];
            segments[i] = segment(receive_buffer(index) - route_header_size, route_header_size + sizes_.mtu,
                                  buffers_.key());
            requests[i] = {receive_flag | index, i + 1 < count ? &requests[i + 1] : nullptr, &segments[i], 1};
        }
        ibv_recv_wr* refused = nullptr;
        if (ibv_post_recv(pair_.get(), requests.data(), &refused) != 0) pair_.mark_failed();
    }
    spent_.clear();
}

void DatagramQueues::note_failure(const ibv_wc& completion) {
    pair_.mark_failed();
    if (completion.status == IBV_WC_WR_FLUSH_ERR) return;
    const char* status = ibv_wc_status_str(completion.status);
    port_.context().log(LogLevel::debug, "{}: {} (vendor error {:#x})", port_.name(), status,
                        completion.vendor_err);
    if ((completion.wr_id & receive_flag) != 0) return;
    // Otherwise each resend to this one peer would stop the queue pair again, for all of them.
    paths_.suspend(*slots_[slot_of(completion.wr_id)].path, fmt::format("a send failed: {}", status));
    // No event tells of a smaller MTU.
    if (completion.status == IBV_WC_LOC_LEN_ERR) port_.refresh();
}

void DatagramQueues::repair() {
    if (!port_.up()) return;
    try {
        if (!pair_.only_sends_failed())
            restart();
        else if (finished_ == posted_)
            pair_.resume_sends();
        else
            return; // the other sends are still being flushed
        ++port_.context().stats.queue_pair_recoveries;
    } catch (const Error& error) {
        port_.context().log(LogLevel::debug, "{}: {}", port_.name(), error.what());
    }
}

// The queue pair keeps its number, so peers see only lost packets.
void DatagramQueues::restart() {
    pair_.reset();
    completions_.discard_all();
    finished_ = signalled_ = posted_;
    if (std::exchange(paths_epoch_, port_.epoch()) != port_.epoch()) paths_.forget_all();
    pair_.start_datagrams(queue_key);

    // Only the latest of the spent buffers can be in the caller's hands.
    const auto held = static_cast<std::ptrdiff_t>(std::min(spent_.size(), receive_batch_));
    const std::vector<std::uint32_t> lent(spent_.end() - held, spent_.end());
    spent_.clear();
    for (std::uint32_t index = 0; index < sizes_.receives; ++index)
        if (!std::ranges::contains(lent, index)) spent_.push_back(index);
    repost();
    spent_.assign(lent.begin(), lent.end());
}

} // namespace tern::verbs
