// Ending an endpoint without losing what it owes.
#include "endpoint/endpoint.hpp"

#include "base/error.hpp"
#include "protocol/wording.hpp"

namespace tern {
namespace {

constexpr Purpose ending{Purpose::Kind::finalize};
constexpr Duration quick_fence = 250ms;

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

struct Partners {
    PeerId to;
    PeerId from;
};

// Round by round.
std::vector<Partners> barrier_partners(const boot::Job& job) {
    const std::int64_t size = job.size();
    const auto at = [&](std::int64_t offset) {
        return PeerId{static_cast<std::uint32_t>((job.rank() + offset) % size)};
    };
    std::vector<Partners> rounds;
    for (std::int64_t distance = 1; distance < size; distance *= 2)
        rounds.push_back({at(distance), at(size - distance)});
    return rounds;
}

} // namespace

// After the first barrier every message has arrived and no more receives can be posted, so what is
// unmatched stays so. Memory keeps what was written to it, but a network needs acks until the very end.
void Endpoint::finalize() {
    const bool local = shares_memory_throughout(protocol_, static_cast<std::size_t>(job_->size()));
    wait([this] { return protocol_.flushed() && diagnosis_.hand_in(); }, TERN_FOREVER, ending);
    // A rank that has turned to the barrier in band brings the others along.
    if (!local || !fence([this] { return protocol_.barrier_signalled(0); })) barrier_in_band();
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
    if (!local && !fence([] { return false; })) {
        protocol_.transports().start_closing();
        wait([this] { return protocol_.transports().closed(); }, TERN_FOREVER, ending);
    }
    diagnosis_.publish();
}

// By dissemination. A launcher's fence may time out while one rank is still at work; this never does.
void Endpoint::barrier_in_band() {
    std::uint32_t round = 0;
    for (const Partners partners : barrier_partners(*job_)) {
        protocol_.signal_barrier(partners.to, round);
        wait(
            [&] {
                protocol_.depend_on(partners.from);
                return protocol_.barrier_signalled(round) || protocol_.hopeless(partners.from);
            },
            TERN_FOREVER, ending);
        ++round;
    }
}

// Some launchers never end a fence that has lost a member. So it gives up, returning false, once a rank is
// known to be lost; the ranks that watch this one then learn of it in their turn.
bool Endpoint::fence(const std::function<bool()>& is_abandoned) {
    if (protocol_.has_lost_peers()) return false;
    const auto passed = std::make_shared<std::atomic<bool>>(false);
    job_->start_fence([this, passed] {
        *passed = true;
        leader_signal_.raise();
    });
    // The launcher has work to do, and spinning could take the core that it needs.
    const Duration spin = std::exchange(context_.settings.spin, Duration{});

    std::vector<Partners> watched;
    auto ready = [&] {
        for (const Partners partners : watched) protocol_.depend_on(partners.from);
        return *passed || protocol_.has_lost_peers() || is_abandoned();
    };
    // Most fences are over before watching anyone would be worth its connections.
    if (!wait_slowly(Condition(ready), quick_fence.count(), ending)) {
        watched = barrier_partners(*job_);
        wait_slowly(Condition(ready), TERN_FOREVER, ending);
    }
    context_.settings.spin = spin;
    return *passed;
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
