// The transports that one endpoint has open, and the choice between them for each peer.
#pragma once

#include "protocol/path.hpp"
#include "shm/cross_memory.hpp"

namespace tern {

// How far an endpoint must reach.
struct Reach {
    std::size_t job_size = 0; // 0 outside a job
    bool other_hosts = true;
};

class TransportSet {
public:
    TransportSet(Context& context, Reach reach, RecordSink& sink, BulkClient& client);
    ~TransportSet();

    [[nodiscard]] const Address& own() const { return own_; }
    [[nodiscard]] shm::Hub* hub() { return hub_ ? &*hub_ : nullptr; }

    // Nothing if the two ends share no transport.
    [[nodiscard]] std::optional<Transport> choose(const Address& other) const;
    // A peer that will come by this transport has been added.
    void expect(PeerId peer, Transport transport);
    // What a job publishes beside the address: the rails of each network that has several. `finder` gives
    // what a peer published.
    [[nodiscard]] std::vector<std::byte> rail_lists() const;
    void find_rails_with(const reliable::RailFinder& finder);

    Path connect(PeerId peer, Transport transport);
    BulkMover* mover_of(Transport transport);
    void watch(PeerId peer, Transport transport);

    // Everything but the networks. An idle poll makes no system call.
    template <typename Sink>
    bool poll_local(Sink& sink) {
        bool progressed = hub_ && hub_->poll(sink);
        if (!loopback_.empty() || (cross_memory_ && !cross_memory_->idle())) [[unlikely]]
            progressed |= poll_copies();
        return progressed;
    }

    // Whether any peer comes by a network, and whether any comes by shared memory.
    [[nodiscard]] bool networked() const { return networked_; }
    [[nodiscard]] bool has_local_peers() const { return has_local_peers_; }
    // A network that no known peer uses can only bring a stranger's first message.
    bool poll_networks(bool unused_too) {
        bool progressed = false;
        for (Fabric& fabric : fabrics_) {
            if (!fabric.used && !unused_too) continue;
            progressed |= fabric.network->poll();
            if (fabric.mover_engaged) progressed |= poll_mover(fabric);
        }
        return progressed;
    }

    void flush() {
        if (networked_) flush_networks();
    }
    bool take_held();

    // Before a sleep: lists what to wait on, and says when to poll at the latest. The caller polls once more.
    Time arm(Time now, std::vector<int>& descriptors);

    [[nodiscard]] bool settled() const;
    void start_closing();
    [[nodiscard]] bool closed() const;

private:
    struct Fabric {
        Transport transport;
        std::unique_ptr<reliable::Network> network;
        std::unique_ptr<BulkMover> mover; // dies before the links that it uses
        bool used = false;
        bool mover_engaged = false; // from being handed out until it is seen to be idle
    };

    Fabric& fabric_of(Transport transport);
    bool poll_copies();
    static bool poll_mover(Fabric& fabric);
    void flush_networks();

    std::optional<shm::Hub> hub_;
    Loopback loopback_;
    std::optional<shm::CrossMemory> cross_memory_;
    bool networked_ = false;
    bool has_local_peers_ = false;
    std::vector<Fabric> fabrics_;
    Address own_;
    PeerId self_{};
    RecordSink& sink_;
    const Log& log_;
    bool warned_of_mismatch_ = false;
};

// The transports that an address offers, as TERN_TRANSPORTS would list them.
std::string offered_by(const Address& address);

} // namespace tern
