// A thread that is blocked in a wait.
#pragma once

#include "base/clock.hpp"
#include "match/request.hpp"

#include <atomic>

namespace tern {

// What a wait is for, as a report would tell it.
struct Purpose {
    enum class Kind : std::uint8_t { all_requests, any_request, any_completion, probe, finalize };

    Kind kind;
    std::span<tern_request* const> requests{}; // some may be null
    const Pattern* pattern = nullptr;          // a probe's
};

// Refers to a predicate on the caller's stack.
class Condition {
public:
    template <typename Predicate>
        requires(!std::is_same_v<Predicate, Condition>)
    explicit Condition(Predicate& predicate)
        : predicate_(std::addressof(predicate)),
          call_([](void* erased) -> bool { return (*static_cast<Predicate*>(erased))(); }) {}

    bool operator()() const { return call_(predicate_); }

private:
    void* predicate_;
    bool (*call_)(void*);
};

class Waiter : public RequestHook {
public:
    Waiter(Condition condition, const Purpose& why, Time now, Time until)
        : ready(condition), purpose(why), start(now), deadline(until) {}

    // Under the endpoint's lock.
    void prepare() { state_ = State::awake; }
    void wake();

    // Without it, after prepare(). It may return early.
    [[nodiscard]] bool woken() const { return state_ == State::woken; }
    void sleep();

    const Condition ready;
    const Purpose& purpose;
    const Time start;
    const Time deadline;

private:
    enum class State : std::uint32_t { awake, asleep, woken };

    std::atomic<State> state_ = State::woken;
};

using WaiterList = boost::intrusive::list<Waiter, boost::intrusive::constant_time_size<false>>;

} // namespace tern
