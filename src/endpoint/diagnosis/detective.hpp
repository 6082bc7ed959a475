// The collector's part in finding deadlocks. It keeps what blocked ranks have declared, and only when that
// amounts to a deadlock asks them whether it still holds.
#pragma once

#include "endpoint/diagnosis/courier.hpp"
#include "endpoint/diagnosis/wait_graph.hpp"

namespace tern::diagnosis {

class Detective {
public:
    Detective(Context& context, Protocol& protocol, Courier& courier)
        : context_(context), protocol_(protocol), courier_(courier) {}

    void look(Time now);

    bool on_declaration(PeerId rank, const Letter& letter);
    bool on_moved(PeerId rank, const Letter& letter);
    bool on_answer(PeerId rank, const Letter& letter);

private:
    struct Suspect {
        Blockage blockage;
        std::uint64_t asked_in = 0; // a round, which count from 1
        bool owes_answer = false;
        std::string account{};
    };

    void investigate(Time now);
    WaitGraph deadlock_among(const std::function<bool(const Suspect&)>& is_admitted);
    void count_the_dead();
    [[nodiscard]] PeerId first_missing() const;
    void question(const WaitGraph& deadlock);
    bool report(const WaitGraph& deadlock);

    Context& context_;
    Protocol& protocol_;
    Courier& courier_;
    std::map<PeerId, Suspect> suspects_;
    std::size_t dead_ranks_ = 0;
    std::uint64_t losses_seen_ = 0;
    PeerId missing_ = any_source; // the rank to watch, if any

    bool has_news_ = false;
    bool gathered_ = false; // stragglers have had their time to join the deadlock
    Time resting_until_{};
    std::uint64_t round_ = 0;
    Time answers_due_{};
};

} // namespace tern::diagnosis
