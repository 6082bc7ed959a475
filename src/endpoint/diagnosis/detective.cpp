#include "endpoint/diagnosis/detective.hpp"

#include <algorithm>

namespace tern::diagnosis {
namespace {

// Ranks reach a deadlock at slightly different times, and one report should name them all.
constexpr Duration gathering = 750ms;

// After this, a stopped rank no longer delays a report that holds without it.
constexpr Duration time_to_answer = 2s;

// However large the job, thinking takes about a hundredth of a core.
constexpr int rest_per_effort = 100;
constexpr Duration longest_rest = 1500ms;

constexpr std::size_t ranks_listed = 16;

std::string describe_cycle(const Lineup& lineup) {
    if (lineup.cycle == 0) return "";
    std::string text = ": ";
    for (const PeerId rank : std::span(lineup.ranks).first(std::min(lineup.cycle, ranks_listed)))
        text += fmt::format("{} -> ", static_cast<std::uint32_t>(rank));
    if (lineup.cycle > ranks_listed) text += "... -> ";
    return text + std::to_string(static_cast<std::uint32_t>(lineup.ranks.front()));
}

} // namespace

bool Detective::on_declaration(PeerId rank, const Letter& letter) {
    auto blockage = Blockage::decode(letter.body, courier_.job_size());
    if (!blockage) return false;
    blockage->finalizing = letter.topic == Topic::finalizing;
    suspects_.insert_or_assign(rank, Suspect{std::move(*blockage)});
    has_news_ = true;
    return true;
}

bool Detective::on_moved(PeerId rank, const Letter& letter) {
    if (!letter.body.empty()) return false;
    has_news_ |= suspects_.erase(rank) != 0;
    return true;
}

bool Detective::on_answer(PeerId rank, const Letter& letter) {
    // It goes to a terminal.
    const std::string_view text(reinterpret_cast<const char*>(letter.body.data()), letter.body.size());
    if (!std::ranges::all_of(text,
                             [](char glyph) { return glyph == '\n' || (glyph >= ' ' && glyph <= '~'); }))
        return false;
    const auto found = suspects_.find(rank);
    if (found == suspects_.end() || !found->second.owes_answer || found->second.asked_in != letter.round)
        return true;
    found->second.owes_answer = false;
    found->second.account = text;
    has_news_ = true;
    return true;
}

void Detective::look(Time now) {
    if (suspects_.empty()) return;
    if (std::exchange(losses_seen_, context_.stats.peers_lost) != context_.stats.peers_lost) count_the_dead();
    if (missing_ != any_source) protocol_.depend_on(missing_);
    if (!has_news_ || now < resting_until_) return;
    const auto is_awaited = [this](const auto& entry) {
        return entry.second.owes_answer && entry.second.asked_in == round_;
    };
    if (now < answers_due_ && std::ranges::any_of(suspects_, is_awaited)) return;

    const Time start = Clock::now();
    investigate(now);
    const Duration rest = std::min(rest_per_effort * (Clock::now() - start), longest_rest);
    resting_until_ = std::max(resting_until_, now + rest);
}

void Detective::count_the_dead() {
    dead_ranks_ = 0;
    for (std::uint32_t rank = 0; rank < courier_.job_size(); ++rank)
        if (protocol_.hopeless(PeerId{rank})) {
            ++dead_ranks_;
            suspects_.erase(PeerId{rank});
        }
    has_news_ = true;
}

// A wait for any rank is hopeless if the ranks that are not blocked are dead, and only watching them tells.
PeerId Detective::first_missing() const {
    const auto takes_anyone = [](const auto& entry) {
        return std::ranges::any_of(entry.second.blockage.groups,
                                   [](const Blockage::Group& group) { return group.back() == any_source; });
    };
    if (std::ranges::none_of(suspects_, takes_anyone)) return any_source;
    for (std::uint32_t rank = 0; rank < courier_.job_size(); ++rank)
        if (!suspects_.contains(PeerId{rank}) && !protocol_.hopeless(PeerId{rank})) return PeerId{rank};
    return any_source;
}

void Detective::investigate(Time now) {
    missing_ = first_missing();
    const WaitGraph proven = deadlock_among([this](const Suspect& suspect) {
        return round_ != 0 && suspect.asked_in == round_ && !suspect.owes_answer;
    });
    if (!proven.empty() && report(proven)) {
        // Whoever waits for these from now on is no news.
        for (const auto& entry : proven) suspects_.erase(entry.first);
        return;
    }

    const WaitGraph suspected = deadlock_among([](const Suspect& suspect) { return !suspect.owes_answer; });
    gathered_ = has_news_ = !suspected.empty() && !gathered_;
    if (gathered_) {
        resting_until_ = now + gathering;
    } else if (!suspected.empty()) {
        question(suspected);
        answers_due_ = now + time_to_answer;
    }
}

WaitGraph Detective::deadlock_among(const std::function<bool(const Suspect&)>& is_admitted) {
    WaitGraph graph;
    for (const auto& [rank, suspect] : suspects_)
        if (is_admitted(suspect)) graph.emplace_hint(graph.end(), rank, &suspect.blockage);
    // The last survivor's wait for any rank ends in an error.
    const bool all_blocked =
        graph.size() + dead_ranks_ == courier_.job_size() && !protocol_.hopeless(any_source);
    return deadlocked(std::move(graph), all_blocked);
}

void Detective::question(const WaitGraph& deadlock) {
    ++round_;
    std::size_t asked = 0;
    for (const PeerId rank : line_up(deadlock).ranks) {
        Suspect& suspect = suspects_.at(rank);
        suspect.asked_in = round_;
        suspect.owes_answer = true;
        const PeerId culprit = culprit_of(rank, deadlock);
        courier_.send(rank, {Topic::question, round_, asked++ < ranks_listed ? bytes_of(culprit) : Bytes{}});
    }
}

// Returns false if the ranks at its root were not the ones asked to describe their waits.
bool Detective::report(const WaitGraph& deadlock) {
    const Lineup lineup = line_up(deadlock);
    if (suspects_.at(lineup.ranks.front()).account.empty()) return false;

    std::string text = fmt::format("deadlock: {} of {} ranks can never go on{}\n", deadlock.size(),
                                   courier_.job_size(), describe_cycle(lineup));
    std::size_t unlisted = 0;
    for (const PeerId rank : lineup.ranks)
        if (const std::string& account = suspects_.at(rank).account; account.empty())
            ++unlisted;
        else
            text += fmt::format("  {} {}\n", protocol_.describe(rank), account);
    if (unlisted != 0) text += fmt::format("  and {} more\n", unlisted);
    if (context_.settings.log >= LogLevel::error) Log::report(text);
    return true;
}

} // namespace tern::diagnosis
