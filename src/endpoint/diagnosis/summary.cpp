#include "endpoint/diagnosis/summary.hpp"

#include "base/units.hpp"

#include <unistd.h>

#include <algorithm>
#include <functional>

namespace tern::diagnosis {
namespace {

using Tallies = std::map<PeerId, Tally>;

// Rarer events than this explain nothing about a job's speed.
constexpr std::uint64_t many = 1000;

double share(std::uint64_t part, std::uint64_t whole) {
    return whole == 0 ? 0 : static_cast<double>(part) / static_cast<double>(whole);
}

double waiting_share(const Tally& tally) { return share(tally.waited, tally.lifetime); }

std::string percent(double fraction) { return fmt::format("{:.1f}%", 100 * fraction); }

std::string rounded_size(std::uint64_t bytes) {
    if (bytes < KiB) return fmt::format("{} B", bytes);
    const int power = (static_cast<int>(std::bit_width(bytes)) - 1) / 10;
    return fmt::format("{:.1f} {}iB", share(bytes, 1ULL << 10 * power), " KMGTPE"[power]);
}

class Writer {
public:
    Writer(const Tallies& tallies, const Settings& settings) : tallies_(tallies), settings_(settings) {
        for (const auto& [rank, tally] : tallies) {
#define TERN_STAT(name, help) sum_.name += tally.stats.name;
#include "base/stats.def"
#undef TERN_STAT
            lifetime_ += tally.lifetime;
            waited_ += tally.waited;
        }
        messages_ = sum_.self_messages_sent + sum_.shm_messages_sent + sum_.verbs_messages_sent +
                    sum_.udp_messages_sent;
    }

    std::string write(std::size_t job_size) {
        heading(job_size);
        traffic();
        queues();
        network();
        waiting();
        hints();
        return std::move(text_);
    }

private:
    template <typename... Args>
    void row(std::string_view label, fmt::format_string<const Args&...> format, const Args&... args) {
        text_ += fmt::format("  {:<12}{}\n", label, fmt::vformat(format, fmt::make_format_args(args...)));
    }

    template <typename Measure>
    const Tallies::value_type& highest(Measure measure) const {
        return *std::ranges::max_element(tallies_, {},
                                         [&](const auto& entry) { return measure(entry.second); });
    }

    [[nodiscard]] std::string where(PeerId rank) const {
        return tallies_.size() == 1 ? "" : fmt::format(" on rank {}", static_cast<std::uint32_t>(rank));
    }

    void heading(std::size_t job_size) {
        const std::string subject = job_size == 0 ? fmt::format("an endpoint of process {}", getpid())
                                    : tallies_.size() != job_size
                                        ? fmt::format("{} of {} ranks", tallies_.size(), job_size)
                                        : fmt::format("{} {}", job_size, job_size == 1 ? "rank" : "ranks");
        text_ = fmt::format("tern: summary of {}, over {:.3f} s\n", subject,
                            share(highest(std::mem_fn(&Tally::lifetime)).second.lifetime, std::nano::den));
    }

    void traffic() {
        const auto transport = [this](Transport which, std::uint64_t messages, std::uint64_t bytes) {
            if (messages != 0) row(name_of(which), "{} messages, {}", messages, rounded_size(bytes));
        };
        transport(Transport::self, sum_.self_messages_sent, sum_.self_bytes_sent);
        transport(Transport::shm, sum_.shm_messages_sent, sum_.shm_bytes_sent);
        transport(Transport::verbs, sum_.verbs_messages_sent, sum_.verbs_bytes_sent);
        transport(Transport::udp, sum_.udp_messages_sent, sum_.udp_bytes_sent);
        row("protocols", "{} eager, {} rendezvous, {} held back for lack of credit",
            messages_ - sum_.sends_by_rendezvous - sum_.sends_without_credit, sum_.sends_by_rendezvous,
            sum_.sends_without_credit);
        const std::uint64_t by_adapter = sum_.rc_bytes_received + sum_.ud_zcopy_bytes_received;
        if (sum_.cross_memory_bytes + by_adapter != 0)
            row("direct", "{} between processes, {} by adapters", rounded_size(sum_.cross_memory_bytes),
                rounded_size(by_adapter));
    }

    void queues() {
        row("unexpected", "{} messages ({})", sum_.messages_unexpected, percent(unexpected_share()));
        const auto& longest = highest([](const Tally& tally) { return tally.stats.unexpected_queue_peak; });
        const auto& fullest = highest([](const Tally& tally) { return tally.stats.unexpected_bytes_peak; });
        const auto& posted = highest(std::mem_fn(&Tally::posted_peak));
        row("queue peaks", "{} posted{}, {} unexpected{}, {} held{}", posted.second.posted_peak,
            where(posted.first), longest.second.stats.unexpected_queue_peak, where(longest.first),
            rounded_size(fullest.second.stats.unexpected_bytes_peak), where(fullest.first));
    }

    void network() {
        if (sum_.packets_sent != 0)
            row("packets", "{} sent, {} resent ({}), {} timeouts", sum_.packets_sent, sum_.packets_resent,
                percent(share(sum_.packets_resent, sum_.packets_sent)), sum_.resend_timeouts);
    }

    void waiting() {
        row("waiting", "{} of the time, with {} sleeps", percent(share(waited_, lifetime_)), sum_.sleeps);
        if (tallies_.size() == 1) return;
        const auto& most = highest(waiting_share);
        const auto& least = highest([](const Tally& tally) { return -waiting_share(tally); });
        row("", "from {}{} to {}{}", percent(waiting_share(least.second)), where(least.first),
            percent(waiting_share(most.second)), where(most.first));
    }

    void hints() {
        if (sum_.sends_without_credit != 0)
            row("hint", "receivers ran out of memory for early messages: raise TERN_UNEXPECTED_MAX from {}",
                print_size(settings_.unexpected_max));
        if (sum_.messages_unexpected >= many && unexpected_share() > 0.5)
            row("hint", "most messages came before their receive: posting it sooner saves a copy");
        // A resend that arrives as a duplicate only shows that an ack was late.
        const std::uint64_t lost =
            sum_.packets_resent - std::min(sum_.packets_resent, sum_.packets_duplicate);
        if (sum_.packets_sent >= many && share(lost, sum_.packets_sent) > 0.01)
            row("hint", "the network loses packets: {}limit the senders with TERN_PACE",
                sum_.udp_messages_sent != 0 ? "raise TERN_UDP_BUFFER and net.core.rmem_max, or " : "");
        if (sum_.mtu_reductions != 0)
            row("hint", "a path drops long datagrams: TERN_MTU saves the search for its limit");
        if (!settings_.allows(Transport::shm) && sum_.verbs_messages_sent + sum_.udp_messages_sent != 0)
            row("hint", "ranks that share a host talk faster with shm in TERN_TRANSPORTS");
        if (sum_.zero_copy_fallbacks != 0)
            row("hint",
                "{} long messages were copied after zero-copy failed: check `ulimit -l` with tern-info",
                sum_.zero_copy_fallbacks);
        if (sum_.memory_registrations >= many)
            row("hint",
                "buffers were registered {} times: give those in constant use to tern_register_memory",
                sum_.memory_registrations);
        // A wait that sleeps before TERN_SPIN is up has done so to give its core away.
        const Duration beyond_spin =
            Duration(waited_ / std::max<std::uint64_t>(sum_.sleeps, 1)) - settings_.spin;
        if (sum_.sleeps >= many && beyond_spin > 0ms && beyond_spin < 1ms)
            row("hint", "many waits slept only briefly: with a core for each rank, raise TERN_SPIN from {}",
                print_duration(settings_.spin));
    }

    // Without some ranks' tallies, more may have arrived than was seen to be sent.
    [[nodiscard]] double unexpected_share() const {
        return std::min(share(sum_.messages_unexpected, messages_), 1.0);
    }

    const Tallies& tallies_;
    const Settings& settings_;
    Stats sum_;
    std::uint64_t lifetime_ = 0;
    std::uint64_t waited_ = 0;
    std::uint64_t messages_ = 0;
    std::string text_;
};

} // namespace

bool Summary::add(PeerId rank, Bytes tally) {
    if (tally.size() != sizeof(Tally)) return false;
    tallies_.insert_or_assign(rank, *take<Tally>(tally));
    return true;
}

std::string Summary::describe(const Settings& settings, std::size_t job_size) const {
    return Writer(tallies_, settings).write(job_size);
}

} // namespace tern::diagnosis
