// Everything at once between all ranks, by a script that each derives from the round's number.
#include "../transfer.hpp"

#include <thread>

namespace tern::test {
namespace {

struct Step {
    Message message;
    std::uint64_t flags;
    bool decoy_first; // a send that is cancelled goes just before it
    std::size_t capacity;
    bool probed;
};

// Most pairs are silent in a round and a few are busy, so that credit and rings keep changing hands.
std::vector<Step> script(std::uint64_t round, int sender, int receiver) {
    std::uint64_t choice = scramble(round << 20 | static_cast<std::uint64_t>(sender << 10 | receiver));
    std::vector<Step> steps(choice % 3 != 0 ? 0 : choice % 4 == 0 ? 60 : choice / 8 % 5);
    for (Step& step : steps) {
        choice = scramble(choice);
        const std::size_t limit = choice % 64 == 0 ? 400 * kib : choice % 4 == 0 ? 40 * kib : 300;
        const std::size_t length = (choice >> 40) % limit;
        step = {.message = {length, choice >> 32},
                .flags = (choice >> 8) % 8 == 0 ? TERN_SEND_SYNC : 0,
                .decoy_first = (choice >> 12) % 16 == 0,
                .capacity = (choice >> 16) % 16 == 0 ? length / 2 : length,
                .probed = (choice >> 20) % 8 == 0};
    }
    return steps;
}

struct Round {
    void start_sends(const Job& job, int peer) {
        for (const Step& step : script(number, job.rank, peer)) {
            if (step.decoy_first)
                decoys.emplace_back(job, peer, Message{step.message.length, 0, 1}, TERN_SEND_SYNC);
            sends.emplace_back(job, peer, step.message, step.flags);
        }
    }

    void post_receives(const Job& job, int peer) {
        for (const Step& step : script(number, peer, job.rank)) {
            if (step.probed) {
                tern_message_t* claimed = nullptr;
                CHECK_OK(tern_mprobe(job.endpoint, peer, 0, TERN_EXACT_TAG, TERN_FOREVER, &claimed, nullptr));
                receives.emplace_back(job, claimed, step.capacity);
            } else {
                receives.emplace_back(job, peer, step.capacity);
            }
            expected.emplace_back(peer, step.message);
        }
    }

    void finish(const Job& job) {
        for (Send& decoy : decoys) CHECK_OK(tern_cancel(job.endpoint, decoy.request));
        for (Send& outgoing : sends) outgoing.finish();
        for (std::size_t index = 0; index < receives.size(); ++index) {
            Receive& incoming = receives[index];
            const auto [sender, message] = expected[index];
            if (incoming.buffer.size() == message.length) {
                incoming.finish(sender, message);
                continue;
            }
            CHECK_RESULT(incoming.outcome(), TERN_ERR_TRUNCATED);
            CHECK(incoming.buffer.holds({sender, message.number}, incoming.buffer.size()));
        }
        for (Send& decoy : decoys) CHECK_RESULT(decoy.outcome(), TERN_CANCELLED);
    }

    std::uint64_t number;
    std::vector<Send> sends;
    std::vector<Send> decoys;
    std::vector<Receive> receives;
    std::vector<std::pair<int, Message>> expected;
};

void mesh(Job& job) {
    for (std::uint64_t number = 0; number < job.amount(150, 20); ++number) {
        // Long enough for the helper thread to take over, and to be interrupted at its work.
        const auto perhaps_compute = [&](std::uint64_t place) {
            const std::uint64_t choice =
                scramble(number << 20 | place << 10 | static_cast<std::uint64_t>(job.rank));
            if (choice % (16 * static_cast<std::uint64_t>(job.size)) == 0)
                std::this_thread::sleep_for(std::chrono::microseconds(4000 + (choice >> 32) % 9000));
        };
        Round round{number};
        for (int peer = 0; peer < job.size; ++peer) round.start_sends(job, peer);
        perhaps_compute(0);
        for (int peer = 0; peer < job.size; ++peer) round.post_receives(job, (job.rank + peer) % job.size);
        perhaps_compute(1);
        round.finish(job);
    }
}

// Pairs that were busy fall silent for long enough to lose what being busy earned them, and start again.
void mesh_with_pauses(Job& job) {
    for (int phase = 0; phase < 3; ++phase) {
        std::this_thread::sleep_for(phase * 280ms);
        mesh(job);
    }
}

const Cases cases{{"mesh", Case::standard, mesh}, {"mesh_with_pauses", Case::by_name, mesh_with_pauses}};

} // namespace
} // namespace tern::test
