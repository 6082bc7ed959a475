// The receiver's reading of the windows that their sender has lent.
#include "verbs/bulk_receiver.hpp"

#include <algorithm>

namespace tern::verbs {

bool BulkReceiver::lent(PeerId peer, std::uint64_t number, const Loan& loan) {
    const auto entry = awaiting_answer(peer, number);
    if (entry == windows_.end() || entry->second.connection == nullptr) return false;
    reads_.emplace(number, loan);
    return true;
}

// A read that is over as soon as it is posted has been done by this core, so its sender is told before the
// next.
bool BulkReceiver::advance_reads(Time now) {
    const bool any = reap_reads(now);
    for (auto& [number, unposted] : reads_) {
        if (!unposted) continue;
        post_read(number, *std::exchange(unposted, std::nullopt));
        if (reap_reads(now)) return true;
    }
    return any;
}

void BulkReceiver::post_read(std::uint64_t number, const Loan& loan) {
    Window& window = windows_.at(number);
    window.read_deadline = completion_deadline(pinned_);
    ibv_sge target = segment(window.bytes.data(), window.bytes.size(), window.region->lkey);
    ibv_send_wr read{.wr_id = number,
                     .sg_list = &target,
                     .num_sge = 1,
                     .opcode = IBV_WR_RDMA_READ,
                     .send_flags = IBV_SEND_SIGNALED};
    read.wr.rdma = {loan.source, loan.key};
    window.connection->pair.post(read);
}

// Says whether any has ended.
bool BulkReceiver::reap_reads(Time now) {
    const std::size_t before = reads_.size();
    std::array<ibv_wc, 16> room;
    for (Inlet& inlet : inlets_) {
        for (std::span<ibv_wc> batch; !(batch = inlet.connections.poll(room)).empty();) {
            for (const ibv_wc& completion : batch) {
                if (!reads_.contains(completion.wr_id)) continue; // abandoned
                const bool succeeded = completion.status == IBV_WC_SUCCESS;
                if (!succeeded)
                    context_.log(LogLevel::info, "a zero-copy read failed: {}",
                                 ibv_wc_status_str(completion.status));
                end_read(completion.wr_id, succeeded ? Outcome::done : Outcome::broken);
            }
        }
    }
    const auto is_overdue = [&](const auto& read) { return now >= windows_.at(read.first).read_deadline; };
    if (const auto read = std::ranges::find_if(reads_, is_overdue); read != reads_.end()) {
        context_.log(LogLevel::info, "a zero-copy read is overdue");
        end_read(read->first, Outcome::overdue);
    }
    // Neither a queue pair that has been reset nor a dead adapter completes anything.
    const auto is_stranded = [&](const auto& read) {
        const Window& window = windows_.at(read.first);
        return !window.connection->pair.sound() || !rails_[window.rail]->port().up();
    };
    for (auto read = reads_.begin(); (read = std::ranges::find_if(reads_, is_stranded)) != reads_.end();)
        end_read(read->first, Outcome::stale);
    return reads_.size() != before;
}

void BulkReceiver::end_read(std::uint64_t number, Outcome outcome) {
    const auto entry = windows_.find(number);
    Source& source = *entry->second.source;
    reads_.erase(number);
    if (outcome == Outcome::done) context_.stats.rc_bytes_read += entry->second.bytes.size();
    close_window(entry, outcome);
    client_.send_to_mover(source.peer, static_cast<std::uint32_t>(Step::returned), number, {});
    advance(source);
}

} // namespace tern::verbs
