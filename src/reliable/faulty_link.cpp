#include "reliable/faulty_link.hpp"

#include <algorithm>
#include <map>
#include <random>

namespace tern::reliable {
namespace {

class FaultyLink final : public Link {
public:
    FaultyLink(std::unique_ptr<Link> link, Faults faults, std::size_t rail, Time (*clock)())
        : link_(std::move(link)), faults_(std::move(faults)), clock_(clock), random_(faults_.seed + rail) {}

    [[nodiscard]] LinkTraits traits() const override { return link_->traits(); }
    [[nodiscard]] Contact contact() const override { return link_->contact(); }
    [[nodiscard]] Contact contact_in(const Address& address) const override {
        return link_->contact_in(address);
    }
    [[nodiscard]] std::string describe(const Contact& contact) const override {
        return link_->describe(contact);
    }
    Route route(const Contact& contact) override { return link_->route(contact); }
    Bytes note(RouteId route) override { return link_->note(route); }
    Bytes hear(RouteId route, Bytes note) override { return link_->hear(route, note); }
    void doubt(RouteId route) override { link_->doubt(route); }
    [[nodiscard]] std::string_view advice() const override { return link_->advice(); }
    bool tend(Time now) override { return link_->tend(now); }
    [[nodiscard]] std::string trouble(RouteId route) const override {
        const std::string cause = link_->trouble(route);
        return cause.empty() ? "TERN_FAULTS is set" : cause;
    }
    bool refused(RouteId route) override { return link_->refused(route); }
    void arm() override { link_->arm(); }
    [[nodiscard]] Time due() const override {
        return std::min(link_->due(), delayed_.empty() ? never : delayed_.begin()->first);
    }
    [[nodiscard]] std::vector<int> descriptors() const override { return link_->descriptors(); }

    std::size_t send(RouteId route, std::span<const Datagram> datagrams) override {
        if (delayed_.size() >= most_delayed) return 0;
        const Time now = clock_();
        passing_.clear();
        for (const Datagram& datagram : datagrams) {
            if (drops(datagram)) continue;
            for (int copies = happens(faults_.duplicate) ? 2 : 1; copies != 0; --copies) {
                Duration delay = faults_.delay;
                if (happens(faults_.reorder)) delay += Duration(1 + random_() % most_overtaking.count());
                if (delay == 0ns)
                    passing_.push_back(datagram);
                else
                    hold(route, datagram, now + delay);
            }
        }
        pass(route, now);
        return datagrams.size();
    }

    std::span<const Bytes> receive() override {
        if (!delayed_.empty()) release(clock_());
        return link_->receive();
    }

private:
    static constexpr Duration most_overtaking = 100us;
    static constexpr Duration refusal_delay = 20us;
    static constexpr std::size_t most_delayed = 65536;

    struct Delayed {
        RouteId route;
        std::vector<std::byte> bytes;
    };

    bool happens(double chance) {
        return chance > 0 && static_cast<double>(random_() >> 11) * 0x1p-53 < chance;
    }

    bool drops(const Datagram& datagram) {
        ++count_;
        const auto covers = [&](Faults::Span span) { return span.first <= count_ && count_ <= span.last; };
        return happens(faults_.loss) || (faults_.mtu != 0 && datagram.size() > faults_.mtu) ||
               std::any_of(faults_.drop.begin(), faults_.drop.end(), covers);
    }

    void hold(RouteId route, const Datagram& datagram, Time until) {
        std::vector<std::byte> bytes(datagram.size());
        copy_bytes(bytes.data(), datagram.head);
        copy_bytes(bytes.data() + datagram.head.size(), datagram.body);
        delayed_.emplace(until, Delayed{route, std::move(bytes)});
    }

    // What the link refuses has already been taken from the sender, so it waits here.
    void pass(RouteId route, Time now) {
        if (passing_.empty()) return;
        for (const Datagram& refused : std::span(passing_).subspan(link_->send(route, passing_)))
            hold(route, refused, now + refusal_delay);
    }

    void release(Time now) {
        while (!delayed_.empty() && delayed_.begin()->first <= now) {
            const RouteId route = delayed_.begin()->second.route;
            passing_.clear();
            auto next = delayed_.begin();
            for (; next != delayed_.end() && next->first <= now && next->second.route == route; ++next)
                passing_.push_back({next->second.bytes, {}});
            const auto count = static_cast<std::ptrdiff_t>(passing_.size());
            pass(route, now);
            delayed_.erase(delayed_.begin(), std::next(delayed_.begin(), count));
        }
    }

    std::unique_ptr<Link> link_;
    Faults faults_;
    Time (*clock_)();
    std::mt19937_64 random_;
    std::uint64_t count_ = 0;
    std::vector<Datagram> passing_;
    std::multimap<Time, Delayed> delayed_;
};

} // namespace

std::unique_ptr<Link> with_faults(std::unique_ptr<Link> link, const Faults& faults, std::size_t rail,
                                  Time (*clock)()) {
    if (!faults.any() || faults.rail.value_or(rail) != rail) return link;
    return std::make_unique<FaultyLink>(std::move(link), faults, rail, clock);
}

} // namespace tern::reliable
