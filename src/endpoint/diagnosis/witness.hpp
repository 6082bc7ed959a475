// One rank's part in finding deadlocks: it tells the collector when it is blocked, and when no longer.
#pragma once

#include "endpoint/diagnosis/courier.hpp"
#include "endpoint/diagnosis/wait_graph.hpp"
#include "endpoint/waiter.hpp"

namespace tern::diagnosis {

class Witness {
public:
    // `launcher_threads` never call Tern.
    Witness(Protocol& protocol, Courier& courier, std::size_t launcher_threads)
        : protocol_(protocol), courier_(courier), launcher_threads_(launcher_threads) {}

    void look(Time now, const WaiterList& waiters);
    bool on_question(PeerId asker, const Letter& letter);

private:
    // Two are equal only if the same waits need the same requests, and nothing has moved that could change
    // it.
    struct Stance {
        std::size_t waiters;
        Time newest_wait;
        std::size_t wants;
        std::uint64_t activity;

        bool operator==(const Stance&) const = default;
    };

    struct Question {
        std::uint64_t round;
        std::optional<PeerId> culprit; // if the answer is to describe the wait
    };

    std::optional<Stance> stance_of(const WaiterList& waiters);
    std::optional<Blockage> blockage_of(const WaiterList& waiters);
    bool is_calm();
    bool drain();
    void declare(const WaiterList& waiters);
    void answer(const Question& question, const WaiterList& waiters);

    Protocol& protocol_;
    Courier& courier_;
    std::size_t launcher_threads_;
    std::optional<Stance> stance_;
    Time still_since_{};
    std::optional<PeerId> told_; // of this stance
    std::optional<Question> question_;
};

} // namespace tern::diagnosis
