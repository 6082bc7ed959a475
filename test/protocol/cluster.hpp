// Several protocols in one thread, over shared memory, that make progress only when told to.
#pragma once

#include "protocol/protocol.hpp"
#include "unit.hpp"

#include <deque>

namespace cluster {

using namespace tern;

struct Node {
    Node(const Settings& settings, std::size_t job_size)
        : context(settings), protocol(context, {job_size, false}) {
        protocol.host_names = [](PeerId) { return "here"; };
        hub().start_pulse();
    }
    Node(const Node&) = delete;
    ~Node() { hub().stop_pulse(); }

    shm::Hub& hub() { return *protocol.transports().hub(); }

    Request& send(std::uint32_t to, Bytes payload, std::uint64_t tag = 0,
                  Assurance assurance = Assurance::none) {
        return protocol.send(protocol.peer(PeerId{to}), {payload, tag, 0}, assurance, Owner::program,
                             nullptr);
    }
    Request& post(std::uint32_t from, MutableBytes buffer, std::uint64_t tag = 0) {
        return protocol.post(buffer, {tag, TERN_EXACT_TAG, PeerId{from}}, nullptr);
    }
    bool poll() {
        hub().answer_door();
        return protocol.poll_local();
    }

    Context context;
    Protocol protocol;
};

inline Settings quiet_settings() {
    Settings settings = Settings::defaults();
    settings.log = LogLevel::none;
    settings.shm_cross_memory = false;
    return settings;
}

class Cluster {
public:
    explicit Cluster(std::size_t size, const Settings& settings = quiet_settings()) {
        for (std::size_t rank = 0; rank < size; ++rank)
            nodes_.push_back(std::make_unique<Node>(settings, size));
        for (auto& node : nodes_)
            for (auto& other : nodes_) node->protocol.introduce(other->protocol.transports().own());
    }

    Node& operator[](std::size_t rank) { return *nodes_[rank]; }
    void kill(std::size_t rank) { nodes_[rank].reset(); }

    // Until nothing moves. A call at a door takes a few rounds in which nothing seems to.
    void settle() {
        for (int still = 0; still < 4; ++still)
            for (auto& node : nodes_)
                if (node && node->poll()) still = 0;
    }

    void tick() {
        for (auto& node : nodes_)
            if (node) node->protocol.tick();
        settle();
    }

private:
    std::vector<std::unique_ptr<Node>> nodes_;
};

inline std::vector<std::byte> pattern(std::size_t length, std::size_t seed) {
    std::vector<std::byte> bytes(length);
    for (std::size_t index = 0; index < length; ++index)
        bytes[index] = static_cast<std::byte>(index * 7 + index / 251 + seed);
    return bytes;
}

inline bool succeeded(const Request& request) { return request.complete() && request.result() == TERN_OK; }

} // namespace cluster
