// The receiving half of zero-copy: it cuts a rendezvous into windows, spreads them over the rails, and
// tries again elsewhere when one fails.
//
// A transfer waits only for other work with its own peer. Short of anything else it is handed back to be
// copied, so one slow peer never holds up another.
#pragma once

#include "base/transport.hpp"
#include "verbs/connection_pool.hpp"
#include "verbs/landing.hpp"
#include "verbs/registry.hpp"

#include <deque>

namespace tern::verbs {

class BulkReceiver {
public:
    BulkReceiver(std::span<Rail* const> rails, Registry& registry, BulkClient& client);

    [[nodiscard]] std::size_t shortest_transfer() const;
    bool fetch(PeerId peer, const Fetch& fetch);
    // These are false if the record answers nothing that was asked.
    bool connected(PeerId peer, const Handshake& theirs);
    bool replied(PeerId peer, std::uint64_t number, Reply reply);
    bool lent(PeerId peer, std::uint64_t number, const Loan& loan);
    void forget(PeerId peer);

    [[nodiscard]] bool idle() const { return reads_.empty() && settling_.empty() && ended_.empty(); }
    bool poll(Time now);
    Time arm(Time now);
    void add_descriptors(std::vector<int>& descriptors) const;

private:
    // What the receiver keeps for each rail.
    struct Inlet {
        explicit Inlet(Rail& rail);

        ConnectionPool connections;
        std::list<Landing> landings;
    };

    struct Transfer {
        Fetch fetch;
        std::vector<MutableBytes> rest; // what no window covers yet
        unsigned windows = 0;
        unsigned failures = 0;
        bool begun = false;
        bool abandoned = false;
    };

    // One peer on one rail.
    struct Lane {
        unsigned windows = 0;
        Connection* connecting = nullptr;
        unsigned connections_in_vain = 0; // since a window last arrived
        ibv_mtu mtu = IBV_MTU_4096;       // until the sender says otherwise
        Time shunned_until;
        Duration penalty{};
    };

    struct Source {
        PeerId peer;
        bool by_rc;
        std::vector<Lane> lanes;
        std::size_t next_lane = 0;
        std::list<Transfer> transfers;

        [[nodiscard]] bool busy() const;
    };

    struct Window {
        Source* source;
        Transfer* transfer;
        std::size_t rail;
        MutableBytes bytes;
        SharedRegion region;
        Connection* connection = nullptr;
        Landing* landing = nullptr;
        unsigned empty_rounds = 0;
        Time read_deadline = never;
    };
    using Windows = std::map<std::uint64_t, Window>;

    struct Ended {
        PeerId peer;
        Handle receive;
        std::size_t moved;
    };

    [[nodiscard]] unsigned senders_access() const;
    Source* source_for(PeerId peer);
    void advance(Source& source);
    bool open_window(Source& source, Transfer& transfer);
    bool open_window_on(std::size_t rail, Source& source, Transfer& transfer);
    Connection* connection_to(Source& source, std::size_t rail);
    Landing* idle_landing(std::size_t rail);
    void ask(Windows::iterator entry);
    Windows::iterator awaiting_answer(PeerId peer, std::uint64_t number);
    void end_round(Windows::iterator entry);
    void close_window(Windows::iterator entry, Outcome outcome);
    void release(Window& window);
    static void shun(Lane& lane, Outcome outcome);
    bool settle(Time now);
    void report_ended();

    // bulk_reads.cpp
    bool advance_reads(Time now);
    void post_read(std::uint64_t number, const Loan& loan);
    bool reap_reads(Time now);
    void end_read(std::uint64_t number, Outcome outcome);

    std::span<Rail* const> rails_;
    Context& context_;
    Registry& registry_;
    BulkClient& client_;
    const std::size_t pinning_budget_;
    std::size_t pinned_ = 0;

    std::map<PeerId, Source> sources_;
    // They outlive the queue pairs, which may be writing to their regions.
    Windows windows_;
    std::deque<Inlet> inlets_;
    std::uint64_t windows_made_ = 0;
    // Windows whose datagrams have all been sent, and until when each waits for the last of them.
    std::map<std::uint64_t, Time> settling_;
    // Windows that have been lent, with the loan until the read is posted.
    std::map<std::uint64_t, std::optional<Loan>> reads_;
    std::deque<Ended> ended_;
};

} // namespace tern::verbs
