// The one UD queue pair that serves all of a rail's peers, with its packet buffers.
#pragma once

#include "base/link.hpp"
#include "verbs/pinned.hpp"
#include "verbs/queue_pair.hpp"

namespace tern::verbs {

struct QueueSizes {
    std::size_t mtu;
    std::size_t receives;
    std::size_t sends; // a power of two

    // A payload starts on a cache line, with the route header just before it.
    static constexpr std::size_t headroom = 64;

    [[nodiscard]] std::size_t buffer_bytes() const { return receives * (headroom + mtu) + sends * mtu; }
    // With an estimate for the adapter's own queues.
    [[nodiscard]] std::size_t locked_bytes() const;
    // Gives up whatever matters least; false if nothing can go.
    bool shrink();
};

class DatagramQueues {
public:
    // The same for every job: what keeps strangers out is the key in each packet.
    static constexpr std::uint32_t queue_key = 0x7465726e;
    static constexpr std::size_t longest_chain = 32;

    DatagramQueues(Port& port, Paths& paths, QueueSizes sizes);

    [[nodiscard]] std::uint32_t number() const { return pair_.number(); }
    [[nodiscard]] int descriptor() const { return channel_->fd; }
    [[nodiscard]] LinkTraits traits() const;

    // As Link has them. The path is ready.
    std::size_t send(Path& path, std::uint32_t queue_pair, std::span<const Datagram> datagrams);
    std::span<const Bytes> receive();
    void arm() { completions_.arm(Clock::now()); }

    // Brings the queue pair back after a failure or a change of the port's address.
    void repair_if_needed() {
        if (!pair_.sound()) [[unlikely]]
            repair();
    }

private:
    struct SendSlot {
        Path* path;
        bool done;
    };

    [[nodiscard]] std::size_t slot_of(std::uint64_t send) const { return send & (sizes_.sends - 1); }
    [[nodiscard]] std::byte* send_buffer(std::uint64_t send) const;
    [[nodiscard]] std::byte* receive_buffer(std::uint64_t index) const;

    std::size_t post_chain(Path& path, std::uint32_t queue_pair, std::span<const Datagram> datagrams);
    void finish_send(std::uint64_t send);
    void repost();
    void note_failure(const ibv_wc& completion);
    void repair();
    void restart();

    Port& port_;
    Paths& paths_;
    const QueueSizes sizes_;
    const std::size_t receive_batch_;
    const std::size_t signal_interval_;
    PinnedPages buffers_;
    CompletionChannel channel_;
    CompletionQueue completions_;
    QueuePair pair_;
    unsigned paths_epoch_;

    // Sends are numbered; those from `finished_` up to `posted_` hold a slot.
    std::uint64_t posted_ = 0;
    std::uint64_t finished_ = 0;
    std::uint64_t signalled_ = 0; // `posted_` after the latest signalled send
    std::vector<SendSlot> slots_;

    // The receive buffers that are not posted, with those that the caller is reading.
    std::vector<std::uint32_t> spent_;
    std::array<Bytes, longest_chain> arrived_;
};

} // namespace tern::verbs
