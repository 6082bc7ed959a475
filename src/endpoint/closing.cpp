// Ending an endpoint without losing what it owes.
#include "endpoint/endpoint.hpp"

#include "base/error.hpp"
#include "protocol/wording.hpp"

namespace tern {
namespace {

constexpr Purpose ending{Purpose::Kind::finalize};

// The messages that nobody received.
class Leftovers {
public:
    void note(const Request& message) {
        if (++count_ <= listed)
            list_ += fmt::format("\n  from rank {}: {}, {} bytes", static_cast<std::uint32_t>(message.peer),
                                 describe_tag(message.tag), message.length);
    }

    void report(const Log& log, LogLevel level) const {
        if (count_ == 0) return;
        log(level, "{} {} never received:{}{}", count_, count_ == 1 ? "message was" : "messages were", list_,
            count_ > listed ? fmt::format("\n  and {} more", count_ - listed) : "");
    }

private:
    static constexpr std::size_t listed = 10;

    std::size_t count_ = 0;
    std::string list_;
};

bool shares_memory_throughout(const Protocol& protocol, std::size_t job_size) {
    for (std::uint32_t rank = 0; rank < job_size; ++rank) {
        const Address& address = protocol.address_of(PeerId{rank});
        if (!address.offers(Transport::shm) || address.host != protocol.address_of(PeerId{0}).host)
            return false;
    }
    return true;
}

} // namespace

// After the first barrier every message has arrived and no more receives can be posted, so what is
// unmatched stays so. Memory keeps what was written to it, but a network needs acks until the very end.
void Endpoint::finalize() {
    const bool local = shares_memory_throughout(protocol_, static_cast<std::size_t>(job_->size()));
    wait([this] { return protocol_.flushed() && diagnosis_.hand_in(); }, TERN_FOREVER, ending);
    local ? fence() : barrier_in_band();
    diagnosis_.retire();

    Leftovers leftovers;
    while (protocol_.poll_local()) {
    }
    wait(
        [&] {
            protocol_.discard_messages([&](const Request& message) { leftovers.note(message); });
            return protocol_.quiet();
        },
        TERN_FOREVER, ending);
    leftovers.report(context_.log, LogLevel::warn);
    if (!local) fence();
    diagnosis_.publish();
}

// By dissemination. A launcher's fence may time out while one rank is still at work; this never does.
void Endpoint::barrier_in_band() {
    const auto rank = static_cast<std::uint64_t>(job_->rank());
    const auto size = static_cast<std::uint64_t>(job_->size());
    const auto peer_at = [&](std::uint64_t offset) {
        return PeerId{static_cast<std::uint32_t>((rank + offset) % size)};
    };
    for (std::uint32_t round = 0; 1ULL << round < size; ++round) {
        const PeerId source = peer_at(size - (1ULL << round));
        protocol_.signal_barrier(peer_at(1ULL << round), round);
        wait(
            [&] {
                protocol_.depend_on(source);
                return protocol_.barrier_signalled(round) || protocol_.peer(source).lost;
            },
            TERN_FOREVER, ending);
    }
}

void Endpoint::fence() {
    const auto passed = std::make_shared<std::atomic<bool>>(false);
    job_->start_fence([this, passed] {
        *passed = true;
        leader_signal_.raise();
    });
    // The launcher has work to do, and spinning could take the core that it needs.
    const Duration spin = std::exchange(context_.settings.spin, Duration{});
    auto ready = [&] { return passed->load(); };
    wait_slowly(Condition(ready), TERN_FOREVER, ending);
    context_.settings.spin = spin;
}

void Endpoint::close() {
    Leftovers leftovers;
    // Gives up only after a whole timeout in which nothing has moved.
    const auto finish = [&](auto done) {
        auto ready = [&] {
            protocol_.discard_messages([&](const Request& message) { leftovers.note(message); });
            return done();
        };
        for (;;) {
            const std::uint64_t before = protocol_.activity();
            if (wait(ready, context_.settings.peer_timeout.count(), ending)) return;
            if (protocol_.activity() == before)
                fail(TERN_ERR_PEER_LOST, "closed with sends that no peer took within TERN_PEER_TIMEOUT");
        }
    };
    finish([this] { return protocol_.flushed(); });
    protocol_.cancel_attached_sends();
    finish([this] { return protocol_.quiet(); });
    protocol_.transports().start_closing();
    finish([this] { return protocol_.transports().closed(); });
    leftovers.report(context_.log, LogLevel::info);
}

} // namespace tern
