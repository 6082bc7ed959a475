// A rank declares itself blocked only when all that it sent has arrived, and answers a question only after
// reading all that has arrived. The collector asks after the last declaration. So if every rank of a set
// answers in an unchanged stance, nothing was in flight between them when it asked.
#include "endpoint/diagnosis/witness.hpp"

#include "endpoint/diagnosis/threads.hpp"
#include "endpoint/diagnosis/wants.hpp"

#include <algorithm>

namespace tern::diagnosis {
namespace {

// A shorter wait costs no record.
constexpr Duration patience = 2s;

// Leaving members out can only hide a deadlock, and only until those that are named have acted.
constexpr std::size_t largest_group = 256;

constexpr std::size_t threads_described = 4;
constexpr int polls_to_drain = 64;

void deduplicate(auto& items) {
    std::sort(items.begin(), items.end());
    items.erase(std::unique(items.begin(), items.end()), items.end());
}

} // namespace

void Witness::look(Time now, const WaiterList& waiters) {
    // Draining may bring another question, which must wait for a drain of its own.
    std::optional<Question> question;
    if (const auto asked = question_; asked && drain() && asked->round == question_->round)
        question = std::exchange(question_, std::nullopt);

    if (const auto stance = stance_of(waiters); stance != stance_) {
        stance_ = stance;
        still_since_ = now;
        question_.reset();
        if (const auto collector = std::exchange(told_, std::nullopt))
            courier_.send(*collector, {Topic::moved});
    } else if (stance && !told_) {
        if (now - still_since_ >= patience && is_calm() &&
            process_has_threads(stance->waiters + launcher_threads_))
            declare(waiters);
    } else if (question) {
        // Threads come and go while they are counted, so one count is no proof.
        if (process_has_threads(stance->waiters + launcher_threads_))
            answer(*question, waiters);
        else
            stance_.reset();
    }
}

bool Witness::on_question(PeerId asker, const Letter& letter) {
    Bytes body = letter.body;
    const auto culprit = take<PeerId>(body);
    if (!body.empty()) return false;
    // Otherwise `moved` is on its way, and serves as the answer.
    if (told_ == asker) question_ = {letter.round, culprit};
    return true;
}

// Nothing unless there are waits, and none of them can end by itself.
std::optional<Witness::Stance> Witness::stance_of(const WaiterList& waiters) {
    if (waiters.empty()) return std::nullopt;
    Stance stance{0, {}, 0, protocol_.activity()};
    for (const Waiter& waiter : waiters) {
        if (waiter.deadline != never || waiter.ready()) return std::nullopt;
        ++stance.waiters;
        stance.newest_wait = std::max(stance.newest_wait, waiter.start);
        stance.wants +=
            static_cast<std::size_t>(std::ranges::count_if(waiter.purpose.requests, [](auto* handle) {
                return handle != nullptr && !static_cast<const Request*>(handle)->complete();
            }));
    }
    return stance;
}

// Nothing if a peer from outside the job could end a wait.
std::optional<Blockage> Witness::blockage_of(const WaiterList& waiters) {
    const auto is_outsider = [this](PeerId peer) {
        if (peer != any_source) return static_cast<std::size_t>(peer) >= courier_.job_size();
        return protocol_.expects_strangers || protocol_.peer_count() > courier_.job_size();
    };
    Blockage blockage;
    for (const Waiter& waiter : waiters) {
        Blockage::Group ranks;
        for (const Want& want : wants_of(waiter.purpose, protocol_)) ranks.push_back(want.pattern.source);
        deduplicate(ranks);
        const bool has_outsiders = std::erase_if(ranks, is_outsider) != 0;

        if (waiter.purpose.kind == Purpose::Kind::all_requests) {
            if (ranks.empty()) return std::nullopt;
            ranks.resize(std::min(ranks.size(), largest_group));
            blockage.groups.push_back(std::move(ranks));
        } else {
            if (has_outsiders) return std::nullopt;
            for (const PeerId rank : ranks) blockage.groups.push_back({rank});
        }
        blockage.finalizing = waiter.purpose.kind == Purpose::Kind::finalize;
    }
    deduplicate(blockage.groups);
    return blockage;
}

// A transfer that is under way ends its sender's wait with no call by the program.
bool Witness::is_calm() {
    bool receiving = false;
    protocol_.for_each_open_request([&receiving](const Request& request) {
        receiving |= request.state.stage == Stage::fetching || request.state.stage == Stage::filling;
    });
    return !receiving && protocol_.flushed();
}

// A network has delivered whatever it acknowledged, but shared memory takes no acknowledgement.
bool Witness::drain() {
    for (int polls = 0; polls < polls_to_drain; ++polls)
        if (!protocol_.poll_local()) return true;
    return false;
}

void Witness::declare(const WaiterList& waiters) {
    const auto blockage = blockage_of(waiters);
    if (!blockage) return;
    const std::vector<std::uint32_t> words = blockage->encode();
    const Bytes body = std::as_bytes(std::span(words));
    if (body.size() > longest_letter) return;
    told_ = courier_.collector();
    courier_.send(*told_, {blockage->finalizing ? Topic::finalizing : Topic::blocked, 0, body});
}

void Witness::answer(const Question& question, const WaiterList& waiters) {
    std::string text;
    std::size_t described = 0;
    for (const Waiter& waiter : waiters) {
        if (!question.culprit || described == threads_described) break;
        if (described++ != 0) text += "\n    and another thread ";
        text += describe_wait(waiter.purpose, protocol_, *question.culprit);
    }
    courier_.send(*told_, {Topic::answer, question.round, std::as_bytes(std::span(text))});
}

} // namespace tern::diagnosis
