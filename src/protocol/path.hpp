// The channel that leads to one peer, whichever transport it belongs to.
#pragma once

#include "protocol/loopback.hpp"
#include "reliable/network.hpp"
#include "shm/channel.hpp"

namespace tern {

class Path {
public:
    explicit Path(Loopback& channel) : self_(&channel), transport_(Transport::self) {}
    explicit Path(shm::Channel& channel) : shm_(&channel), transport_(Transport::shm) {}
    Path(reliable::Channel& channel, Transport transport) : network_(&channel), transport_(transport) {}

    [[nodiscard]] Transport transport() const { return transport_; }
    [[nodiscard]] shm::Channel& shm() const { return *shm_; }
    // Null for a peer on this host.
    [[nodiscard]] reliable::Channel* network() const {
        return transport_ > Transport::shm ? network_ : nullptr;
    }

    // Calls `action` with the channel, by its own type.
    template <typename Action>
    auto with_channel(Action action) const {
        if (transport_ == Transport::shm) return action(*shm_);
        if (transport_ == Transport::self) return action(*self_);
        return action(*network_);
    }

private:
    union {
        Loopback* self_;
        shm::Channel* shm_;
        reliable::Channel* network_;
    };
    Transport transport_;
};

} // namespace tern
