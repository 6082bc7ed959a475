// Reads a rendezvous straight from its sender's memory.
//
// With both ranks at work the ring is faster, as each core makes one of its two copies. This is for
// when the sender is computing, or when neither core is to spare.
#pragma once

#include "shm/hub.hpp"

#include <functional>

namespace tern::shm {

class CrossMemory final : public BulkMover {
public:
    // `cores_are_busy` says whether one copy in all would beat two side by side.
    CrossMemory(Context& context, Hub& hub, BulkClient& client, std::function<bool()> cores_are_busy)
        : context_(context), hub_(hub), client_(client), cores_are_busy_(std::move(cores_are_busy)) {}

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
        Time not_before;
        std::size_t moved = 0;
    };

    bool read_window(Read& read);

    std::deque<Read> reads_;
    bool denied_ = false;
    Context& context_;
    Hub& hub_;
    BulkClient& client_;
    std::function<bool()> cores_are_busy_;
};

} // namespace tern::shm
