// One port as a datagram link.
#pragma once

#include "verbs/datagram_queues.hpp"
#include "verbs/shortcuts.hpp"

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
    std::span<const Bytes> receive() override;
    Bytes note(RouteId route) override;
    Bytes hear(RouteId route, Bytes note) override;
    void doubt(RouteId route) override { paths_.doubt(path_of(route)); }
    bool tend(Time now) override;
    [[nodiscard]] std::string trouble(RouteId route) const override;
    [[nodiscard]] std::string_view advice() const override;
    void arm() override;
    [[nodiscard]] std::vector<int> descriptors() const override;

private:
    struct Destination {
        Path* path;
        std::uint32_t queue_pair;
    };

    [[nodiscard]] Path& path_of(RouteId route) const {
        return *routes_[static_cast<std::size_t>(route)].path;
    }
    bool can_connect(Path& path) { return port_.up() && paths_.resolve(path) == Readiness::ready; }

    Port port_;
    Paths paths_;
    std::optional<DatagramQueues> queues_;
    std::optional<Shortcuts> shortcuts_;
    std::vector<Destination> routes_;
    bool passed_over_queues_ = false;
};

} // namespace tern::verbs
