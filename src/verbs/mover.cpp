#include "verbs/mover.hpp"

#include "base/units.hpp"
#include "verbs/bulk_receiver.hpp"
#include "verbs/bulk_sender.hpp"

namespace tern::verbs {
namespace {

// With less, the queues that zero-copy needs would leave no room for a window worth registering.
constexpr std::size_t least_locked_memory = 1 * MiB;

class Mover final : public BulkMover {
public:
    Mover(std::vector<Rail*> rails, BulkClient& client)
        : rails_(std::move(rails)), registry_(rails_), sender_(rails_, registry_, client),
          receiver_(rails_, registry_, client) {}

    bool fetch(PeerId peer, const Fetch& fetch) override { return receiver_.fetch(peer, fetch); }

    bool receive(PeerId peer, RecordHeader header, Bytes payload) override {
        switch (static_cast<Step>(header.data)) {
        case Step::connect: {
            const auto handshake = take<Handshake>(payload);
            if (handshake) sender_.connect(peer, *handshake);
            return handshake.has_value();
        }
        case Step::connected: {
            const auto handshake = take<Handshake>(payload);
            return handshake && receiver_.connected(peer, *handshake);
        }
        case Step::request: {
            const auto request = take<Request>(payload);
            const auto scatter = take<Scatter>(payload);
            return request && payload.empty() && sender_.request(peer, header.tag, *request, scatter);
        }
        case Step::reply: {
            const auto reply = take<Reply>(payload);
            return reply && receiver_.replied(peer, header.tag, *reply);
        }
        case Step::lent: {
            const auto loan = take<Loan>(payload);
            return loan && receiver_.lent(peer, header.tag, *loan);
        }
        case Step::returned: sender_.returned(peer, header.tag); return true;
        }
        return false;
    }

    void end_send(PeerId peer, Handle send) override { sender_.end_send(peer, send); }

    void forget(PeerId peer) override {
        sender_.forget(peer);
        receiver_.forget(peer);
    }

    [[nodiscard]] bool idle() const override { return sender_.idle() && receiver_.idle(); }

    bool poll(Time now) override {
        const bool sent = sender_.poll(now);
        return receiver_.poll(now) || sent;
    }

    Time arm(Time now) override { return std::min(sender_.arm(now), receiver_.arm(now)); }

    [[nodiscard]] std::vector<int> descriptors() const override {
        std::vector<int> descriptors;
        sender_.add_descriptors(descriptors);
        receiver_.add_descriptors(descriptors);
        return descriptors;
    }

    // A short buffer would only use up locked memory.
    void register_memory(MutableBytes buffer) override {
        if (!buffer.empty() && buffer.size() >= receiver_.shortest_transfer()) registry_.keep(buffer);
    }

    void release_memory(std::byte* start) override { registry_.release(start); }

private:
    std::vector<Rail*> rails_;
    Registry registry_;
    BulkSender sender_;
    BulkReceiver receiver_;
};

std::string obstacle(const Settings& settings, const Port& port) {
    if (settings.pace) return "TERN_PACE cannot hold it back";
    if (settings.bulk == Bulk::rc && !port.has_connections())
        return port.name() + " has no reliable connections";
    if (const std::size_t limit = locked_memory_limit(); limit < least_locked_memory)
        return fmt::format("it needs {} of locked memory, and the limit (ulimit -l) is {}",
                           print_size(least_locked_memory), print_size(limit));
    return {};
}

} // namespace

std::unique_ptr<BulkMover> make_mover(std::vector<Rail*> rails, BulkClient& client) {
    const Port& first = rails.front()->port();
    const Bulk mode = first.context().settings.bulk;
    if (mode == Bulk::copy) return nullptr;
    if (const std::string reason = obstacle(first.context().settings, first); !reason.empty()) {
        first.context().log(mode == Bulk::automatic ? LogLevel::info : LogLevel::warn,
                            "long messages are copied, since zero-copy is not possible: {}", reason);
        return nullptr;
    }
    for (Rail* rail : rails)
        rail->port().offer_bulk(mode != Bulk::ud_zcopy && rail->port().has_connections(), mode != Bulk::rc);
    return std::make_unique<Mover>(std::move(rails), client);
}

} // namespace tern::verbs
