// The matcher against a plain list, on seeded random operations.
#include "match/expected_queue.hpp"
#include "match/requests.hpp"
#include "match/unexpected_queue.hpp"
#include "unit.hpp"

#include <algorithm>
#include <list>
#include <random>

namespace {

using namespace tern;

struct Mix {
    std::size_t masks; // twice as many shapes
    std::uint64_t tags;
    std::size_t depth;
};

constexpr std::array mixes{Mix{1, 4, 6}, Mix{1, 300, 400}, Mix{3, 50, 100}, Mix{4, 1000, 40},
                           Mix{12, 200, 300}};

class Dice {
public:
    Dice(const Mix& mix, unsigned seed) : mix_(mix), random_(seed) {}

    std::uint64_t below(std::uint64_t bound) { return random_() % bound; }

    Envelope envelope() {
        return {below(mix_.tags) * 0x100000001, PeerId{static_cast<std::uint32_t>(below(3))}};
    }

    Pattern pattern() {
        const Envelope like = envelope();
        const std::uint64_t choice = below(mix_.masks);
        const std::uint64_t mask = choice == 2 && below(20) == 0 ? TERN_ANY_TAG : ~(choice * 0x100000001);
        return {like.tag, mask, below(2) == 0 ? any_source : like.source};
    }

    // Fills the queue and drains it by turns, so that it passes through every length.
    bool adds(std::size_t size) {
        if (size == 0 || size >= mix_.depth) filling_ = size == 0;
        return size == 0 || below(10) < (filling_ ? 8U : 1U);
    }

    Request* one_of(const std::list<Request*>& model) {
        return *std::next(model.begin(), static_cast<std::ptrdiff_t>(below(model.size())));
    }

private:
    Mix mix_;
    std::mt19937_64 random_;
    bool filling_ = true;
};

Request* first_in(const std::list<Request*>& model, auto fits) {
    const auto found = std::ranges::find_if(model, fits);
    return found == model.end() ? nullptr : *found;
}

Request& new_receive(Requests& requests, const Pattern& pattern) {
    Request& receive = requests.start(Role::receive, Stage::posted, pattern.source, pattern.tag, nullptr);
    receive.mask = pattern.mask;
    return receive;
}

Request& new_message(Requests& requests, Envelope envelope) {
    return requests.start(Role::message, Stage::complete, envelope.source, envelope.tag, nullptr);
}

void for_each_mix(void (*trial)(Dice&)) {
    for (const Mix& mix : mixes)
        for (unsigned seed = 1; seed <= 3; ++seed) {
            Dice dice(mix, seed);
            trial(dice);
        }
}

constexpr int steps = 20000;

TEST(the_expected_queue_agrees_with_a_list) {
    for_each_mix([](Dice& dice) {
        Requests requests;
        ExpectedQueue queue;
        std::list<Request*> model;
        for (int step = 0; step < steps; ++step) {
            CHECK_EQ(queue.empty(), model.empty());
            Request* gone = nullptr;
            if (dice.adds(model.size())) {
                queue.push(*model.emplace_back(&new_receive(requests, dice.pattern())));
            } else if (dice.below(3) == 0) {
                queue.erase(*(gone = dice.one_of(model)));
            } else {
                const Envelope envelope = dice.envelope();
                gone = first_in(model, [&](Request* receive) { return receive->pattern().admits(envelope); });
                CHECK(queue.take(envelope) == gone);
            }
            if (model.remove(gone) != 0) requests.release(*gone);
        }
        std::size_t visited = 0;
        queue.for_each([&](Request& receive) { queue.erase(receive), ++visited; });
        CHECK_EQ(visited, model.size());
        CHECK(queue.empty());
    });
}

TEST(the_unexpected_queue_agrees_with_a_list) {
    for_each_mix([](Dice& dice) {
        Requests requests;
        UnexpectedQueue queue;
        std::list<Request*> model;
        for (int step = 0; step < steps; ++step) {
            CHECK_EQ(queue.size(), model.size());
            Request* gone = nullptr;
            if (dice.adds(model.size())) {
                queue.push(*model.emplace_back(&new_message(requests, dice.envelope())));
            } else if (dice.below(3) == 0) {
                gone = dice.one_of(model);
            } else {
                const Pattern pattern = dice.pattern();
                gone = first_in(model, [&](Request* message) { return pattern.admits(message->envelope()); });
                CHECK(queue.find(pattern) == gone);
                if (dice.below(4) == 0) gone = nullptr; // only a probe
            }
            if (model.remove(gone) == 0) continue;
            queue.erase(*gone);
            requests.release(*gone);
        }
    });
}

// A list would take 2 x 10^10 steps over these.
TEST(deep_queues_match_in_reverse) {
    constexpr std::uint64_t depth = 200000;
    Requests requests;
    ExpectedQueue expected;
    UnexpectedQueue unexpected;
    for (std::uint64_t tag = 0; tag < depth; ++tag) {
        expected.push(new_receive(requests, {tag, TERN_EXACT_TAG, any_source}));
        unexpected.push(new_message(requests, {tag, PeerId{7}}));
    }
    for (std::uint64_t tag = depth; tag-- != 0;) {
        CHECK_EQ(expected.take({tag, PeerId{7}})->tag, tag);
        Request& message = *unexpected.find({tag, TERN_EXACT_TAG, any_source});
        CHECK_EQ(message.tag, tag);
        unexpected.erase(message);
    }
}

TEST(a_detached_request_that_fails_is_heard_of_whichever_comes_first) {
    Requests requests;
    int heard = 0;
    requests.on_unseen_failure = [&](const Request&) { ++heard; };
    for (const tern_result_t result : {TERN_OK, TERN_CANCELLED, TERN_ERR_TRUNCATED}) {
        Request& early = new_receive(requests, {});
        requests.detach(early);
        requests.complete(early, result);
        Request& late = new_receive(requests, {});
        requests.complete(late, result);
        requests.detach(late);
        CHECK_EQ(heard, result < 0 ? 2 : 0);
    }
    CHECK(requests.oldest_completed() == nullptr);
}

TEST(the_completed_queue_is_in_order_of_completion_and_omits_detached_requests) {
    Requests requests;
    std::array<Request*, 3> started{};
    for (Request*& request : started) request = &new_receive(requests, {});
    requests.detach(*started[1]);
    for (const int index : {2, 1, 0}) requests.complete(*started[index]);
    for (const int index : {2, 0}) {
        CHECK(requests.oldest_completed() == started[index]);
        requests.retire(*started[index]);
    }
    CHECK(requests.oldest_completed() == nullptr);
}

} // namespace
