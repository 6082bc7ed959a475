// The verbs transport on one host of the model, with a stand-in for the protocol above it.
#pragma once

#include "model/model.hpp"
#include "unit.hpp"
#include "verbs/verbs.hpp"

#include <poll.h>
#include <sys/resource.h>

#include <algorithm>
#include <deque>
#include <map>

namespace tern::test {

using model::Profile;
using Options = std::vector<const char*>;

inline constexpr std::array profiles{Profile::infiniband, Profile::roce, Profile::datagram};

// Sets this process's limit on locked memory while it lives.
class LockedLimit {
public:
    explicit LockedLimit(std::size_t bytes) {
        ::getrlimit(RLIMIT_MEMLOCK, &before_);
        const rlimit limit{bytes, before_.rlim_max};
        CHECK_EQ(::setrlimit(RLIMIT_MEMLOCK, &limit), 0);
    }
    LockedLimit(const LockedLimit&) = delete;
    ~LockedLimit() { ::setrlimit(RLIMIT_MEMLOCK, &before_); }

private:
    rlimit before_{};
};

inline Settings settings_with(Options options) {
    options.insert(options.begin(), {"TERN_TRANSPORTS=verbs", "TERN_LOG=none"});
    options.push_back(nullptr);
    return Settings::load(options.data());
}

// Its PeerId is its host's number.
class Node final : public BulkClient {
public:
    explicit Node(unsigned host, const Options& options = {}) : id{host}, context(settings_with(options)) {
        model::become(host);
        adapters = verbs::open(context, address, *this);
        everyone.at(host) = this;
    }
    Node(const Node&) = delete;
    ~Node() { everyone.at(static_cast<std::size_t>(id)) = nullptr; }

    [[nodiscard]] Link& link(std::size_t rail = 0) const { return *adapters.links.at(rail); }
    [[nodiscard]] BulkMover& mover() const { return *adapters.mover; }

    [[nodiscard]] const Address& address_of(PeerId peer) const override { return node(peer).address; }
    void send_to_mover(PeerId peer, std::uint32_t data, std::uint64_t tag, Bytes payload) override {
        CHECK_LE(payload.size(), guaranteed_payload);
        node(peer).inbox.push_back({id,
                                    RecordHeader::make(RecordKind::bulk, payload.size(), data, tag),
                                    {payload.begin(), payload.end()}});
    }
    Bytes lend(PeerId /*peer*/, Handle send) override { return sends[send]; }
    void fetched(PeerId /*peer*/, Handle receive, std::size_t bytes) override {
        CHECK(moved.emplace(receive, bytes).second);
    }

    // One round of the endpoint's progress.
    void poll() {
        for (const auto& rail : adapters.links) rail->tend(Clock::now());
        for (; !inbox.empty(); inbox.pop_front())
            CHECK(mover().receive(inbox.front().from, inbox.front().header, inbox.front().payload));
        if (adapters.mover) mover().poll(Clock::now());
    }

    static void poll_all() {
        for (Node* each : everyone)
            if (each != nullptr) each->poll();
    }

    struct Record {
        PeerId from;
        RecordHeader header;
        std::vector<std::byte> payload;
    };

    PeerId id;
    Context context;
    Address address{};
    verbs::Adapters adapters;
    std::deque<Record> inbox;
    std::map<Handle, Bytes> sends;
    std::map<Handle, std::size_t> moved;

private:
    static Node& node(PeerId peer) { return *everyone.at(static_cast<std::size_t>(peer)); }

    static inline std::array<Node*, 8> everyone{};
};

inline std::vector<std::byte> patterned(std::size_t size, std::size_t seed) {
    std::vector<std::byte> bytes(size);
    for (std::size_t i = 0; i < size; ++i) bytes[i] = static_cast<std::byte>((i + seed) * 0x9e3779b1U >> 24);
    return bytes;
}

template <typename Condition>
void eventually(Condition condition) {
    for (const Time end = Clock::now() + 30s; !condition();) CHECK(Clock::now() < end);
}

// Of a link or a mover.
bool would_wake(const auto& sleeper) {
    std::vector<pollfd> wanted;
    for (const int descriptor : sleeper.descriptors()) wanted.push_back({descriptor, POLLIN});
    return ::poll(wanted.data(), wanted.size(), 0) > 0;
}

// Whether one datagram, sent now, arrives intact.
inline bool passes(Link& from, RouteId route, Link& to, std::size_t size = 100) {
    const std::vector<std::byte> sent = patterned(size, size);
    const Datagram datagram{Bytes(sent).first(std::min<std::size_t>(size, 16)),
                            Bytes(sent).subspan(std::min<std::size_t>(size, 16))};
    from.tend(Clock::now());
    to.tend(Clock::now());
    from.send(route, {&datagram, 1});
    const std::span<const Bytes> arrived = to.receive();
    const bool intact = arrived.size() == 1 && std::ranges::equal(arrived[0], sent);
    from.receive();
    return intact;
}

inline bool passes(Node& from, Node& to, std::size_t size = 100) {
    return passes(from.link(), from.link().route(to.link().contact()).id, to.link(), size);
}

} // namespace tern::test
