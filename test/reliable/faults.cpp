// TERN_FAULTS does what it says, so that the tests which rely on it mean something.
#include "reliable/faulty_link.hpp"
#include "reliable/simulation.hpp"
#include "unit.hpp"

#include <algorithm>
#include <set>

namespace tern::test {
namespace {

using Numbers = std::vector<std::uint32_t>;

// Notes the number in each datagram that reaches it.
class Recorder final : public Link {
public:
    explicit Recorder(Numbers& numbers) : numbers_(numbers) {}

    [[nodiscard]] LinkTraits traits() const override { return {}; }
    [[nodiscard]] Contact contact() const override { return {}; }
    [[nodiscard]] Contact contact_in(const Address& /*address*/) const override { return {}; }
    [[nodiscard]] std::string describe(const Contact& /*contact*/) const override { return {}; }
    [[nodiscard]] std::vector<int> descriptors() const override { return {}; }
    Route route(const Contact& /*contact*/) override { return {}; }
    std::span<const Bytes> receive() override { return {}; }

    std::size_t send(RouteId /*route*/, std::span<const Datagram> datagrams) override {
        for (Datagram datagram : datagrams) numbers_.push_back(*take<std::uint32_t>(datagram.head));
        return datagrams.size();
    }

private:
    Numbers& numbers_;
};

// Datagram n is n + 4 bytes long.
Numbers let_through(const char* faults, std::uint32_t count, Duration wait = 1s) {
    const Simulation clock;
    Numbers numbers;
    const auto link = reliable::with_faults(std::make_unique<Recorder>(numbers), *Faults::parse(faults), 0,
                                            &Simulation::now);
    const Frame body(count);
    for (std::uint32_t number = 1; number <= count; ++number) {
        const Datagram datagram{bytes_of(number), Bytes(body).first(number)};
        CHECK_EQ(link->send({}, std::span(&datagram, 1)), 1);
    }
    Simulation::skip(wait);
    link->receive();
    return numbers;
}

TEST(chosen_datagrams_are_dropped) {
    CHECK(let_through("drop=2,drop=4..6", 8) == Numbers{1, 3, 7, 8});
    CHECK(let_through("mtu=7", 8) == Numbers{1, 2, 3});
    CHECK(let_through("loss=100%,rail=1", 2) == Numbers{1, 2});
}

TEST(chance_faults_keep_their_shares_and_follow_the_seed) {
    const Numbers lossy = let_through("loss=20%,seed=5", 5000);
    CHECK(lossy.size() > 3850 && lossy.size() < 4150);
    CHECK(lossy == let_through("loss=20%,seed=5", 5000));
    CHECK(lossy != let_through("loss=20%,seed=6", 5000));

    const Numbers doubled = let_through("duplicate=10%", 5000);
    CHECK(doubled.size() > 5400 && doubled.size() < 5600);

    const Numbers shuffled = let_through("reorder=10%", 5000);
    CHECK(!std::is_sorted(shuffled.begin(), shuffled.end()));
    CHECK_EQ(std::set(shuffled.begin(), shuffled.end()).size(), 5000);
}

TEST(a_delay_keeps_the_order) {
    CHECK(let_through("delay=1ms", 3, 999us).empty());
    CHECK(let_through("delay=1ms", 3, 1ms) == Numbers{1, 2, 3});
}

TEST(faults_are_read_as_people_type_them) {
    const std::string printed = Faults::parse(" Loss = 0.1; DELAY=1.5 ms, drop=3 ,rail=1")->print();
    CHECK_CONTAINS(printed, "loss=10%");
    CHECK_EQ(Faults::parse(printed)->print(), printed);
    CHECK_EQ(Faults::parse("Off")->print(), "none");
    for (const char* wrong :
         {"loss", "loss=101%", "loss=-1", "los=1%", "drop=0", "drop=5..4", "delay=1h", "rail=x"})
        CHECK(!Faults::parse(wrong));
}

} // namespace
} // namespace tern::test
