// One port as a datagram link.
#pragma once

#include "verbs/datagram_queues.hpp"

namespace tern::verbs {

class Rail final : public Link {
public:
    // Its queues shrink towards `budget` bytes of locked memory, and further if they must.
    Rail(Context& context, const Candidate& candidate, std::size_t budget);

    [[nodiscard]] Port& port() { return port_; }
    [[nodiscard]] Paths& paths() { return paths_; }

    [[nodiscard]] LinkTraits traits() const override { return queues_->traits(); }
    [[nodiscard]] Contact contact() const override;
    [[nodiscard]] Contact contact_in(const Address& address) const override;
    [[nodiscard]] std::string describe(const Contact& contact) const override;
    Route route(const Contact& contact) override;
    std::size_t send(RouteId route, std::span<const Datagram> datagrams) override;
    std::span<const Bytes> receive() override { return queues_->receive(); }
    bool tend(Time now) override;
    [[nodiscard]] std::string trouble(RouteId route) const override;
    void arm() override;
    [[nodiscard]] std::vector<int> descriptors() const override;

private:
    struct Destination {
        Path* path;
        std::uint32_t queue_pair;
    };

    Port port_;
    Paths paths_;
    std::optional<DatagramQueues> queues_;
    std::vector<Destination> routes_;
};

} // namespace tern::verbs
