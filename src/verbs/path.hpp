// The ways from one port to other ports. Every rank behind a remote port shares its path.
#pragma once

#include "base/clock.hpp"
#include "verbs/port.hpp"

#include <map>
#include <span>

struct ibv_sa_path_rec;

namespace tern::verbs {

class Resolver;

struct Way {
    ibv_ah_attr address;
    std::uint16_t partition_index;
    std::optional<std::uint8_t> packet_lifetime; // known only from a path record
};

struct Path {
    enum class State : std::uint8_t { unknown, resolving, known };

    ibv_ah* ready = nullptr; // `handle`, while datagrams may be sent with it
    std::uint64_t last_send = 0;
    ibv_mtu mtu;

    VerbsContact peer;
    State state = State::unknown;
    Way primary{};
    std::optional<Way> alternate;
    std::shared_ptr<ibv_ah> handle;

    // After a failure the path rests, for longer each time.
    std::string trouble;
    Time resting_until;
    Duration rest{};

    bool checking = false; // whether the port still has that LID
    Time next_check;
};

enum class Readiness : std::uint8_t { ready, pending, failed };

class Paths {
public:
    explicit Paths(const Port& port);
    ~Paths();

    // It lasts as long as this table. Throws Error if that port can never be reached.
    Path& to(const VerbsContact& peer);

    [[nodiscard]] bool awaits_record(const Path& path) const {
        return path.state != Path::State::known && needs_record(path);
    }

    // These advance a path as far as they can without waiting: until its ways are known, and then
    // until it also has an address handle.
    Readiness resolve(Path& path);
    Readiness prepare(Path& path);

    // Stamps a datagram of the link, whose send queue is shorter than the adapter's limit on handles.
    // So the handle that was stamped longest ago is idle, and may be given up. Other users hold a share.
    void stamp(Path& path) { path.last_send = ++sends_; }

    // Nothing comes back on this path. The port's GID lasts, so the fabric can say whether its LID has
    // changed.
    void doubt(Path& path);

    void suspend(Path& path, std::string trouble);
    // The port has a new address, and the link has no send in flight.
    void forget_all();

private:
    [[nodiscard]] bool needs_record(const Path& path) const;
    [[nodiscard]] ibv_mtu mtu_of_ends(const VerbsContact& peer) const;
    [[nodiscard]] std::optional<Way> by_other_lids(const Path& path) const;
    void derive(Path& path) const;
    void apply(Path& path, std::span<const ibv_sa_path_rec> records) const;
    [[nodiscard]] Way way_from(const ibv_sa_path_rec& record) const;
    void ask(Path& path);
    void take_answers();
    void redirect(Path& path, std::span<const ibv_sa_path_rec> records);
    void give_up_oldest_handle();

    const Port& port_;
    std::map<std::array<std::byte, sizeof(VerbsContact)>, Path> paths_;
    std::unique_ptr<Resolver> resolver_;            // made on first use: librdmacm is slow to start
    std::vector<std::shared_ptr<ibv_ah>> outdated_; // sends may still name them
    std::uint64_t sends_ = 0;
    int handles_ = 0;
};

} // namespace tern::verbs
