// The sending half of zero-copy: it moves the windows that receivers ask for, or lends them to be read.
#pragma once

#include "base/transport.hpp"
#include "verbs/connection_pool.hpp"
#include "verbs/registry.hpp"

#include <deque>

namespace tern::verbs {

class BulkSender {
public:
    BulkSender(std::span<Rail* const> rails, Registry& registry, BulkClient& client);

    void connect(PeerId peer, const Handshake& theirs);
    // False if it is malformed.
    bool request(PeerId peer, std::uint64_t window, const Request& request,
                 const std::optional<Scatter>& scatter);
    void returned(PeerId peer, std::uint64_t window);

    void end_send(PeerId peer, Handle send);
    void forget(PeerId peer);

    [[nodiscard]] bool idle() const { return jobs_.empty(); }
    bool poll(Time now) { return !idle() && advance(now); }
    Time arm(Time now);
    void add_descriptors(std::vector<int>& descriptors) const;

private:
    // What the sender keeps for each rail.
    struct Outlet {
        explicit Outlet(Rail& rail);

        std::optional<PinnedPages> sink; // with several rails, for the reads that confirm writes
        ConnectionPool connections;
        std::optional<QueuePair> datagrams;
        std::size_t datagrams_in_flight = 0;
    };

    struct Job {
        std::uint64_t number;
        PeerId peer;
        std::uint64_t window;
        Request request;
        std::optional<Scatter> scatter;
        Bytes source;
        Connection* connection = nullptr;
        bool answers = true; // until it is lent, or its peer is lost
        bool lent = false;

        SharedRegion region;
        std::shared_ptr<ibv_ah> handle;
        QueuePair* posted_on = nullptr;
        std::size_t completions_due = 0;
        Time deadline = never;
    };
    using Jobs = std::list<Job>;

    Outcome accept(PeerId peer, const Handshake& theirs, Handshake& ours);
    std::optional<Reply> admit(Job& job);
    [[nodiscard]] bool should_lend(const Job& job) const;
    void lend(Job& job);
    bool advance(Time now);
    bool reap(Outlet& outlet);
    void abandon_overdue(Time now);
    [[nodiscard]] std::size_t bytes_posted() const;
    void start_waiting_jobs();
    [[nodiscard]] bool has_loan(PeerId peer) const;
    void post_write(Job& job);
    void post_chunks(Job& job);
    Jobs::iterator finish(Jobs::iterator job, Reply reply);
    void abandon(QueuePair& pair, std::uint64_t culprit = 0, Outcome cause = Outcome::broken);
    template <typename Predicate>
    void abandon_if(Predicate condemned);

    std::span<Rail* const> rails_;
    Registry& registry_;
    BulkClient& client_;
    // In order of arrival. They outlive the queue pairs, which may be reading their regions.
    Jobs jobs_;
    std::deque<Outlet> outlets_;
    std::uint64_t jobs_made_ = 0;
    std::size_t jobs_posted_ = 0;
};

} // namespace tern::verbs
