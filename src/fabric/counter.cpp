#include "fabric/counter.hpp"

namespace tern::fabric {

Counter::Counter(Domain& domain, const fi_cntr_attr& attributes, void* context)
    : Resource(domain, FI_CLASS_CNTR, context), watch_(domain, attributes.wait_obj) {
    if (attributes.events != FI_CNTR_EVENTS_COMP) refuse(FI_ENOSYS, "a counter counts only completions");
    if (attributes.flags != 0) refuse(FI_EBADFLAGS, "a counter takes no flags");
    static constinit auto table = [] {
        auto calls = unsupported<fi_ops_cntr>();
        calls.read = serialized<&Counter::read<&Counter::successes_>>;
        calls.add = serialized<&Counter::add<&Counter::successes_>>;
        calls.set = serialized<&Counter::set<&Counter::successes_>>;
        calls.readerr = serialized<&Counter::read<&Counter::failures_>>;
        calls.adderr = serialized<&Counter::add<&Counter::failures_>>;
        calls.seterr = serialized<&Counter::set<&Counter::failures_>>;
        calls.wait = direct<&Counter::wait>;
        return calls;
    }();
    ops = &table;
}

template <Counter::Tally tally>
std::uint64_t Counter::read() {
    watch_.collect();
    return this->*tally;
}

template <Counter::Tally tally>
int Counter::add(std::uint64_t value) {
    return set<tally>(this->*tally + value);
}

template <Counter::Tally tally>
int Counter::set(std::uint64_t value) {
    this->*tally = value;
    watch_.changed();
    return 0;
}

int Counter::wait(std::uint64_t threshold, int timeout) {
    const std::uint64_t failures_before = [this] {
        const auto lock = domain().lock();
        return failures_;
    }();
    int outcome = -FI_ETIMEDOUT;
    watch_.wait(timeout, [&] {
        if (successes_ >= threshold)
            outcome = 0;
        else if (failures_ != failures_before)
            outcome = -FI_EAVAIL;
        return outcome != -FI_ETIMEDOUT;
    });
    return outcome;
}

bool Counter::prepare_to_sleep() {
    const auto lock = domain().lock();
    watch_.collect();
    const std::uint64_t total = successes_ + failures_;
    if (std::exchange(total_at_last_try_, total) != total) return false;
    watch_.arm_wait_object();
    return true;
}

} // namespace tern::fabric
