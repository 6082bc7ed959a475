#include "tools/perf/measure.hpp"

#include "tools/command.hpp"

#include <optional>

namespace tern::tools::perf {
namespace {

// A batch of no rounds dismisses the follower.
struct Order {
    std::uint64_t test;
    std::uint64_t size;
    std::uint64_t depth;
    std::uint64_t rounds;
    std::uint32_t check;
    std::uint16_t register_memory;
    std::uint16_t opens_case;
};
static_assert(std::has_unique_object_representations_v<Order>);

void send_order(Partner follower, const Order& order) {
    require(tern_send(follower.endpoint, &order, sizeof order, follower.rank, order_tag, 0));
}

class Leader {
public:
    Leader(Partner follower, const Case& measured, const Options& options)
        : follower_(follower), options_(options),
          workload_(follower, Role::leader, measured, options.register_memory) {}

    // An untimed round in which every byte is checked.
    void check_whole() {
        Timings unused;
        run({1, Check::all, 0}, unused);
    }

    // Each batch is sized from the rounds so far, and at most doubles their number.
    Timings time_rounds(Seconds budget, std::uint64_t steps = 0) {
        Timings timings;
        for (std::uint64_t rounds = 1; timings.total() < budget;) {
            run({rounds + 1, options_.check, steps}, timings);
            const double left = std::max(1.0, (budget - timings.total()) / timings.mean());
            rounds = std::min(timings.count(), static_cast<std::uint64_t>(left));
        }
        return timings;
    }

private:
    void run(const Batch& batch, Timings& timings) {
        const Case& measured = workload_.measured();
        send_order(follower_,
                   {static_cast<std::uint64_t>(measured.test), measured.size, measured.depth, batch.rounds,
                    static_cast<std::uint32_t>(batch.check), options_.register_memory, !opened_});
        opened_ = true;
        workload_.run(batch, timings);
    }

    Partner follower_;
    const Options& options_;
    Workload workload_;
    bool opened_ = false;
};

Seconds time_of_a_step() {
    constexpr std::uint64_t steps = 100'000;
    Timings timings;
    for (int trial = 0; trial < 32; ++trial) {
        timings.lap();
        compute(steps);
    }
    return timings.percentile(0.5) / steps;
}

// An overlap test computes for this many transfers, since one that moves unattended may move more slowly.
constexpr double transfers_computed = 4;

// `transfer` is how long a round takes with no computing.
double figure_of(const Case& measured, Seconds round, Seconds transfer) {
    const double messages_a_second = static_cast<double>(measured.depth) / round.count();
    switch (measured.test) {
    case Test::latency: return round.count() / 2 * 1e6;
    case Test::bandwidth: return messages_a_second * static_cast<double>(measured.size) / 1e9;
    case Test::send_overlap:
    case Test::receive_overlap:
        return 100 * std::clamp(1 - (round / transfer - transfers_computed), 0.0, 1.0);
    default: return messages_a_second / 1e6;
    }
}

} // namespace

Result measure(Partner follower, const Case& measured, const Options& options) {
    const bool overlaps = measured.test == Test::send_overlap || measured.test == Test::receive_overlap;
    Leader leader(follower, measured, options);
    leader.check_whole();
    leader.time_rounds(options.time / 8); // warms up caches, windows and rings

    const Seconds transfer = overlaps ? leader.time_rounds(options.time / 2).percentile(0.5) : Seconds();
    const auto steps =
        overlaps ? static_cast<std::uint64_t>(transfers_computed * transfer / time_of_a_step()) : 0;
    const Timings timings = leader.time_rounds(options.time, steps);
    leader.check_whole();

    Result result{measured, timings.count(), {figure_of(measured, timings.mean(), transfer)}};
    std::ranges::transform(percentiles, result.figures.begin() + 1, [&](double share) {
        return figure_of(measured, timings.percentile(share), transfer);
    });
    return result;
}

void dismiss(Partner follower) { send_order(follower, {}); }

void follow(Partner leader) {
    std::optional<Workload> workload;
    Timings unused;
    while (true) {
        Order order{};
        require(tern_recv(leader.endpoint, &order, sizeof order, leader.rank, order_tag, TERN_EXACT_TAG,
                          nullptr));
        if (order.rounds == 0) return;
        if (order.opens_case != 0)
            workload.emplace(leader, Role::follower,
                             Case{static_cast<Test>(order.test), order.size, order.depth},
                             order.register_memory != 0);
        workload.value().run({order.rounds, static_cast<Check>(order.check), 0}, unused);
    }
}

} // namespace tern::tools::perf
