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

    // Null if it has none.
    [[nodiscard]] Shortcut* on(RouteId route) const {
        for (const Entry& entry : entries_)
            if (entry.route == route) return entry.shortcut.get();
        return nullptr;
    }

    // As Link has them. The path is known.
    Bytes note(RouteId route, const Path& path);
    Bytes hear(RouteId route, const Path& path, Bytes note);

    // The caller may add to these.
    std::vector<Bytes>& receive() {
        arrived_.clear();
        closed_.clear();
        for (const Entry& entry : entries_) entry.shortcut->receive(arrived_);
        return arrived_;
    }

    void tend(Time now);
    void doze();

private:
    struct Entry {
        RouteId route;
        Time last_use;
        std::unique_ptr<Shortcut> shortcut;
    };

    Shortcut* make(RouteId route, const Path& path);
    void close(RouteId route);
    void rest(std::string_view cause);

    Port& port_;
    const std::size_t most_;
    std::vector<Entry> entries_;
    std::vector<std::unique_ptr<Shortcut>> closed_; // what they received may still be being read
    std::vector<Bytes> arrived_;
    Time now_ = Clock::now(); // as of the last tend()
    Time resting_until_;
};

} // namespace tern::verbs
