#include "verbs/shortcuts.hpp"

#include <algorithm>

namespace tern::verbs {
namespace {

// Making a shortcut takes a millisecond or more, which only thousands of messages repay. So one is given to
// another peer only when it has long carried no frame.
constexpr Duration idle_until_doze = 100ms;
constexpr Duration idle_until_replaced = 1s;
constexpr Duration rest_after_failure = 1s;
constexpr Duration shortest_pause = 2s;
constexpr Duration longest_pause = 64s;

} // namespace

Bytes Shortcuts::note(RouteId route, const Path& path) {
    const Shortcut* shortcut = on(route);
    if (shortcut == nullptr) {
        const auto refusal = refusals_.find(route);
        if (refusal == refusals_.end() || now_ >= refusal->second.until) shortcut = make(route, path);
    }
    return shortcut == nullptr || shortcut->is_open() ? Bytes() : bytes_of(shortcut->invitation());
}

Bytes Shortcuts::hear(RouteId route, const Path& path, Bytes note) {
    const auto theirs = take<Invitation>(note);
    if (!theirs || theirs->name == Invitation::nobody || theirs->mtu < IBV_MTU_256) {
        ++port_.context().stats.packets_malformed;
        return {};
    }
    Shortcut* shortcut = on(route);
    const bool answers = theirs->partner != Invitation::nobody;
    if (answers && (shortcut == nullptr || shortcut->invitation().name != theirs->partner)) return {};

    const std::uint32_t partner = shortcut != nullptr ? shortcut->invitation().partner : Invitation::nobody;
    if (partner != theirs->name) {
        if (partner != Invitation::nobody) {
            // The other end has started again.
            close(route);
            if (answers) return {};
            shortcut = nullptr;
        }
        if (shortcut == nullptr && (shortcut = make(route, path)) == nullptr) return {};
        try {
            shortcut->connect(path, *theirs);
        } catch (const Error& error) {
            close(route);
            rest(error.what());
            return {};
        }
    }
    if (!answers) return bytes_of(shortcut->invitation());
    shortcut->open();
    return {};
}

// Null if there is none to be had.
Shortcut* Shortcuts::make(RouteId route, const Path& path) {
    if (most_ == 0 || now_ < resting_until_) return nullptr;
    if (entries_.size() == most_) {
        const Entry& idlest = *std::ranges::min_element(entries_, {}, &Entry::last_frame);
        if (now_ - idlest.last_frame < idle_until_replaced) return nullptr;
        idlest.shortcut->doze();
        close(idlest.route);
    }
    try {
        entries_.push_back({route, now_, now_, std::make_unique<Shortcut>(port_, path)});
        return entries_.back().shortcut.get();
    } catch (const Error& error) {
        rest(error.what());
        return nullptr;
    }
}

void Shortcuts::close(RouteId route) {
    const auto entry = std::ranges::find(entries_, route, &Entry::route);
    closed_.push_back(std::move(entry->shortcut));
    entries_.erase(entry);
    lingers_left_ = 0;
}

void Shortcuts::rest(std::string_view cause) {
    port_.context().log(LogLevel::debug, "{} gives up a shortcut: {}", port_.name(), cause);
    resting_until_ = now_ + rest_after_failure;
}

void Shortcuts::tend(Time now) {
    now_ = now;
    for (std::size_t index = entries_.size(); index-- != 0;) {
        Entry& entry = entries_[index];
        Shortcut& shortcut = *entry.shortcut;
        if (shortcut.take_used()) entry.last_use = now;
        if (std::exchange(entry.mileage, shortcut.mileage()) != shortcut.mileage()) entry.last_frame = now;
        const Duration idle = now - entry.last_use;
        if (idle >= idle_until_doze) shortcut.doze();
        if (!shortcut.tend()) {
            close(entry.route);
            rest("its connection has failed");
        } else if (shortcut.is_open()) {
            refusals_.erase(entry.route);
        } else if (idle >= idle_until_replaced) {
            Refusal& refusal = refusals_[entry.route];
            refusal.pause = std::clamp(2 * refusal.pause, shortest_pause, longest_pause);
            refusal.until = now + refusal.pause;
            close(entry.route);
            rest("the other end does not take it up");
        }
    }
}

void Shortcuts::doze() {
    for (const Entry& entry : entries_) entry.shortcut->doze();
}

} // namespace tern::verbs
