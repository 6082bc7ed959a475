#include "endpoint/diagnosis/diagnosis.hpp"

#include "base/units.hpp"
#include "endpoint/diagnosis/detective.hpp"
#include "endpoint/diagnosis/summary.hpp"
#include "endpoint/diagnosis/trace.hpp"
#include "endpoint/diagnosis/wants.hpp"
#include "endpoint/diagnosis/witness.hpp"

namespace tern::diagnosis {

struct Diagnosis::Parts {
    Parts(Context& context, Protocol& protocol, std::size_t job_size, std::size_t launcher_threads)
        : courier(protocol, job_size,
                  [this](PeerId rank, const Letter& letter) { return read(rank, letter); }),
          witness(protocol, courier, launcher_threads), detective(context, protocol, courier),
          meter(context.stats, protocol.expected()) {}

    bool read(PeerId rank, const Letter& letter) {
        switch (letter.topic) {
        case Topic::blocked:
        case Topic::finalizing: return detective.on_declaration(rank, letter);
        case Topic::moved: return detective.on_moved(rank, letter);
        case Topic::question: return witness.on_question(rank, letter);
        case Topic::answer: return detective.on_answer(rank, letter);
        case Topic::tally: return summary.add(rank, letter.body);
        }
        return false;
    }

    Courier courier;
    Witness witness;
    Detective detective;
    Meter meter;
    Summary summary;
    std::optional<Tally> tally;
    std::optional<PeerId> tally_sent_to;
    std::optional<Trace> trace;
};

Diagnosis::Diagnosis(Context& context, Protocol& protocol, std::size_t job_size, std::size_t launcher_threads)
    : times_waits_(context.settings.stats || !context.settings.trace.empty()), context_(context),
      protocol_(protocol), parts_(std::make_unique<Parts>(context, protocol, job_size, launcher_threads)) {
    protocol.diagnosis_sink = [this](PeerId rank, RecordHeader header, Bytes payload) {
        ++records_;
        return parts_->courier.receive(rank, header, payload);
    };
    if (!context.settings.trace.empty())
        protocol.observer = &parts_->trace.emplace(context, protocol, job_size);
}

Diagnosis::~Diagnosis() {
    protocol_.observer = nullptr;
    // An endpoint outside a job has nobody to add its counters to.
    if (context_.settings.stats && parts_->courier.job_size() == 0) {
        parts_->summary.add(PeerId{}, bytes_of(parts_->meter.read()));
        Log::report(parts_->summary.describe(context_.settings, 0));
    }
}

void Diagnosis::start() {
    parts_->meter.start();
    if (parts_->trace) parts_->trace->start();
}

void Diagnosis::look(Time now, const WaiterList& waiters) {
    if (context_.settings.stall_report) report_stalls(now, waiters);
    if (context_.settings.stats) parts_->meter.sample(now);
    if (parts_->trace) parts_->trace->flush();
    if (parts_->courier.job_size() == 0 || retired_) return;
    parts_->witness.look(now, waiters);
    parts_->detective.look(now);
}

void Diagnosis::report_stalls(Time now, const WaiterList& waiters) {
    const Duration limit = *context_.settings.stall_report;
    const Time reported =
        std::exchange(stalls_reported_until_, std::max(stalls_reported_until_, now - limit));
    for (const Waiter& waiter : waiters) {
        if (waiter.start <= reported || waiter.start > now - limit || waiter.ready()) continue;
        const auto self = protocol_.self();
        Log::report(fmt::format("stall: after {}, {} still {}\n", print_duration(limit),
                                self ? protocol_.describe(*self) : fmt::format("process {}", getpid()),
                                describe_wait(waiter.purpose, protocol_)));
    }
}

void Diagnosis::begin_wait(const Waiter& waiter) {
    if (context_.settings.stats) parts_->meter.begin_wait(waiter.start);
}

void Diagnosis::end_wait(const Waiter& waiter) {
    const Time now = Clock::now();
    if (context_.settings.stats) parts_->meter.end_wait(now);
    if (parts_->trace) parts_->trace->waited(waiter, now);
}

// Nobody waits for a tally, so a rank that has died, or has other settings, cannot hold up the rest.
bool Diagnosis::hand_in() {
    Parts& parts = *parts_;
    if (parts.trace) parts.trace->finish();
    if (!context_.settings.stats) return true;

    if (!parts.tally) parts.tally = parts.meter.read();
    if (const PeerId collector = parts.courier.collector(); parts.tally_sent_to != collector) {
        parts.tally_sent_to = collector;
        parts.courier.send(collector, {Topic::tally, 0, bytes_of(*parts.tally)});
    }
    return protocol_.flushed();
}

void Diagnosis::publish() {
    Parts& parts = *parts_;
    if (!parts.summary.empty())
        Log::report(parts.summary.describe(context_.settings, parts.courier.job_size()));
    // A rank that leaves first looks lost to the others, so they cannot tell by now who the collector is.
    if (parts.trace && protocol_.self() == PeerId{0}) parts.trace->merge();
}

} // namespace tern::diagnosis
