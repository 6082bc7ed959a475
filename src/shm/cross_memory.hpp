// Reads a rendezvous straight from its sender's memory.
//
// With both ranks at work the ring is faster, even where both cores are busy: the kernel must pin each page
// that it reads. This is for when the sender is computing.
#pragma once

#include "shm/hub.hpp"

namespace tern::shm {

class CrossMemory final : public BulkMover {
public:
    CrossMemory(Context& context, Hub& hub, BulkClient& client)
        : context_(context), hub_(hub), client_(client) {}

    bool fetch(PeerId peer, const Fetch& fetch) override;
    bool receive(PeerId /*peer*/, RecordHeader /*header*/, Bytes /*payload*/) override { return false; }
    void forget(PeerId peer) override;
    bool poll(Time now) override;

    [[nodiscard]] bool idle() const override { return reads_.empty(); }

private:
    struct Read {
        PeerId peer;
        Channel* channel;
        Fetch fetch;
        Time offered_at;
        Presence::Glance glance;
        std::size_t moved = 0;
    };

    bool read_window(Read& read);

    std::deque<Read> reads_;
    bool denied_ = false;
    Context& context_;
    Hub& hub_;
    BulkClient& client_;
};

} // namespace tern::shm
