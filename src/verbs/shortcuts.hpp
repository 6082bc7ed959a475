// A rail's few shortcuts: which routes have one, and the notes that set them up.
//
// An end sends its Invitation until it learns that the other is connected to it. Any note may be lost or
// repeated, and both ends may invite at once.
#pragma once

#include "verbs/shortcut.hpp"

namespace tern::verbs {

class Shortcuts {
public:
    Shortcuts(Port& port, std::size_t most) : port_(port), most_(most) {}

    // Sees every batch, and says whether it has sent this one.
    bool send(RouteId route, std::span<const Datagram> datagrams) {
        Shortcut* const shortcut = on(route);
        if (shortcut == nullptr || !shortcut->take(datagrams)) return false;
        awaited_ = shortcut;
        lingers_left_ = most_lingers;
        return true;
    }

    // As Link has them. The path is known.
    Bytes note(RouteId route, const Path& path);
    Bytes hear(RouteId route, const Path& path, Bytes note);

    // The caller may add to these.
    std::vector<Bytes>& receive() {
        arrived_.clear();
        closed_.clear();
        for (const Entry& entry : entries_) entry.shortcut->receive(arrived_);
        if (lingers_left_ != 0) linger();
        return arrived_;
    }

    void tend(Time now);
    void doze();

private:
    static constexpr unsigned most_lingers = 16;
    static constexpr unsigned looks_per_linger = 64;

    struct Entry {
        RouteId route;
        Time last_use;
        Time last_frame;
        std::unique_ptr<Shortcut> shortcut;
        std::uint32_t mileage = 0;
    };

    // A route whose invitation was not taken up gets no other for a while.
    struct Refusal {
        Time until;
        Duration pause{};
    };

    // Null if it has none.
    [[nodiscard]] Shortcut* on(RouteId route) const {
        for (const Entry& entry : entries_)
            if (entry.route == route) return entry.shortcut.get();
        return nullptr;
    }

    // An answer is likeliest from the peer last written to, and a look at its ring costs a small part of a
    // poll.
    void linger() {
        for (unsigned looks = 0; looks != looks_per_linger && arrived_.empty(); ++looks)
            awaited_->receive(arrived_);
        lingers_left_ = arrived_.empty() ? lingers_left_ - 1 : 0;
    }

    Shortcut* make(RouteId route, const Path& path);
    void close(RouteId route);
    void rest(std::string_view cause);

    Port& port_;
    const std::size_t most_;
    std::vector<Entry> entries_;
    std::vector<std::unique_ptr<Shortcut>> closed_; // what they received may still be being read
    std::vector<Bytes> arrived_;
    Shortcut* awaited_ = nullptr;
    unsigned lingers_left_ = 0;
    Time now_ = Clock::now(); // as of the last tend()
    Time resting_until_;
    std::map<RouteId, Refusal> refusals_;
};

} // namespace tern::verbs
