#include "verbs/completion_queue.hpp"

#include <algorithm>

namespace tern::verbs {
namespace {

// Changing the moderation is a firmware command, so it is reviewed no more often than this.
constexpr Duration review_interval = 10ms;
// The most that moderation adds to a wake-up.
constexpr std::uint16_t longest_delay_us = 16;
constexpr std::uint64_t busy_wakes_per_review = 50;

} // namespace

CompletionChannel open_channel(const Port& port) {
    CompletionChannel channel(made(ibv_create_comp_channel(port.device()), "create a completion channel"));
    never_block(channel->fd);
    return channel;
}

CompletionQueue::CompletionQueue(const Port& port, std::size_t entries, ibv_comp_channel* channel)
    : queue_(made(ibv_create_cq(port.device(), static_cast<int>(entries), nullptr, channel, 0),
                  "create a completion queue")),
      most_moderation_(port.moderation()) {}

void CompletionQueue::discard_all() {
    std::array<ibv_wc, 16> room;
    while (!poll(room).empty()) {
    }
}

void CompletionQueue::arm(Time now) {
    ibv_cq* source = nullptr;
    void* unused = nullptr;
    if (armed_ && ibv_get_cq_event(queue_->channel, &source, &unused) == 0) {
        ibv_ack_cq_events(source, 1);
        armed_ = false;
        ++load_.wakes;
    }
    if (most_moderation_.max_cq_count > 0 && now - load_.since >= review_interval) moderate(now);
    if (!armed_) armed_ = ibv_req_notify_cq(get(), 0) == 0;
}

// A rank that is woken often, and for several completions at a time, is being streamed to: it gains from
// fewer interrupts. One that is woken for single messages is waiting for each, and must not be delayed.
void CompletionQueue::moderate(Time now) {
    const auto reviews = static_cast<std::uint64_t>((now - load_.since) / review_interval);
    const std::uint64_t batch =
        load_.wakes >= busy_wakes_per_review * reviews ? load_.completions / load_.wakes : 0;
    load_ = {now};

    ibv_modify_cq_attr change{IBV_CQ_ATTR_MODERATE, {}};
    if (batch >= 4)
        change.moderate = {static_cast<std::uint16_t>(std::min<std::uint64_t>(2 * std::bit_floor(batch),
                                                                              most_moderation_.max_cq_count)),
                           std::min(longest_delay_us, most_moderation_.max_cq_period)};
    if (change.moderate.cq_count != moderation_.cq_count && ibv_modify_cq(get(), &change) == 0)
        moderation_ = change.moderate;
}

} // namespace tern::verbs
