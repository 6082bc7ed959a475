// A descriptor that one thread makes readable for another, and the sleep that it ends.
#pragma once

#include "base/clock.hpp"
#include "base/descriptor.hpp"

#include <span>

namespace tern {

class Signal {
public:
    Signal();

    [[nodiscard]] int descriptor() const { return descriptor_.get(); }
    void raise() const;
    void clear() const;

private:
    Descriptor descriptor_;
};

// A descriptor that becomes readable after a delay, which any thread may start afresh without waking another.
class Alarm {
public:
    Alarm();

    [[nodiscard]] int descriptor() const { return descriptor_.get(); }
    void set(Duration delay) const;

private:
    Descriptor descriptor_;
};

// Until the signal, which it clears, or a descriptor is readable. It may return early. Returns whether the
// last of the descriptors is readable.
bool sleep_until(Time deadline, const Signal& signal, std::span<const int> descriptors);

} // namespace tern
