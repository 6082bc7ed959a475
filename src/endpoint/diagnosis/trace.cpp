#include "endpoint/diagnosis/trace.hpp"

#include <cstdio>

namespace tern::diagnosis {
namespace {

// A viewer wants numbers for processes and threads that are unique across hosts, positive and of 31 bits.
constexpr std::uint64_t tracks_per_process = 1000;
constexpr std::uint64_t processes = 2'000'000;

// Hosts share only the time of day. Viewers read doubles, which keep nanoseconds for a few weeks' worth of
// it.
Time shared_origin() {
    using Period = std::chrono::duration<std::int64_t, std::ratio<32L * 24 * 3600>>;
    Time origin{};
    Duration least_doubt = Duration::max();
    for (int attempt = 0; attempt < 8; ++attempt) {
        const Time before = Clock::now();
        const auto date = std::chrono::system_clock::now();
        const Duration doubt = Clock::now() - before;
        if (doubt >= least_doubt) continue;
        least_doubt = doubt;
        origin = before + doubt / 2 - (date - std::chrono::floor<Period>(date));
    }
    return origin;
}

std::string microseconds(Duration duration) {
    return fmt::format("{}.{:03}", duration / 1us, (duration % 1us).count());
}

// Endpoints' names are random, so different pairs start far apart.
std::uint64_t arrow_of(const Address& sender, const Address& receiver, std::uint64_t count) {
    return static_cast<std::uint64_t>(sender.id()) * 0x9e3779b97f4a7c15 +
           static_cast<std::uint64_t>(receiver.id()) * 0xd1342543de82ef95 + count;
}

// A double would round a whole tag.
std::string envelope_fields(PeerId peer, std::uint64_t tag, std::size_t length) {
    return fmt::format(R"("peer":{},"tag":{},"context":{},"bytes":{})", static_cast<std::uint32_t>(peer),
                       static_cast<std::uint32_t>(tag), tag >> 32, length);
}

const char* name_of(Purpose::Kind kind) {
    return kind == Purpose::Kind::probe ? "probe" : kind == Purpose::Kind::finalize ? "close" : "wait";
}

} // namespace

Trace::Trace(const Context& context, Protocol& protocol, std::size_t job_size)
    : log_(context.log), protocol_(protocol), job_size_(job_size),
      folder_(TraceFile::prepare_folder(context.settings.trace)), origin_(shared_origin()) {}

// A job takes its name from its first rank.
std::string Trace::path_of(std::string_view part) const {
    const Address& first = job_size_ != 0 ? protocol_.address_of(PeerId{0}) : protocol_.transports().own();
    return fmt::format("{}tern-{:012x}{}.json", folder_, static_cast<std::uint64_t>(first.id()), part);
}

void Trace::start() {
    const auto number = job_size_ != 0 ? static_cast<std::uint64_t>(*protocol_.self())
                                       : static_cast<std::uint64_t>(protocol_.transports().own().id());
    process_ = (number % processes + 1) * tracks_per_process;
    file_.emplace(path_of(job_size_ != 0 ? fmt::format("-rank{}", number) : ""), log_);
    const std::string name =
        job_size_ != 0 ? protocol_.describe(*protocol_.self()) : fmt::format("process {}", getpid());
    file_->add(fmt::format(R"("ph":"M","name":"process_name","pid":{},"args":{{"name":{}}})", process_,
                           diagnosis::quoted(name)));
}

void Trace::flush() {
    if (file_) file_->flush();
}

void Trace::merge() const {
    const std::string path = path_of("");
    TraceFile whole(path, log_);
    std::vector<std::string> parts;
    for (std::size_t rank = 0; rank < job_size_; ++rank)
        if (std::string part = path_of(fmt::format("-rank{}", rank)); whole.add_events_of(part))
            parts.push_back(std::move(part));
    if (!whole.close()) return;
    for (const std::string& part : parts) std::remove(part.c_str());
    if (parts.size() == job_size_)
        Log::report(fmt::format("tern: the trace is in {}\n", path));
    else
        Log::report(
            fmt::format("tern: the trace of {} of {} ranks is in {}\n", parts.size(), job_size_, path));
}

// The fields that put an event on the calling thread's track.
std::string Trace::place(Time time) {
    const auto [track, is_new] =
        tracks_.try_emplace(std::this_thread::get_id(), process_ + tracks_.size() % tracks_per_process);
    if (is_new) {
        std::array<char, 16> name{};
        pthread_getname_np(pthread_self(), name.data(), name.size());
        file_->add(fmt::format(R"("ph":"M","name":"thread_name","pid":{},"tid":{},"args":{{"name":{}}})",
                               process_, track->second, diagnosis::quoted(name.data())));
    }
    return fmt::format(R"("pid":{},"tid":{},"ts":{})", process_, track->second, microseconds(time - origin_));
}

void Trace::waited(const Waiter& waiter, Time end) {
    if (!file_) return;
    file_->add(fmt::format(R"("ph":"X","name":"{}",{},"dur":{})", name_of(waiter.purpose.kind),
                           place(waiter.start), microseconds(end - waiter.start)));
}

void Trace::sent(PeerId peer, std::uint64_t tag, std::size_t length, const Request* open) {
    if (!file_) return;
    const std::uint64_t arrow =
        arrow_of(protocol_.transports().own(), protocol_.address_of(peer), counts_[peer].sent++);
    if (open != nullptr) open_sends_.insert_or_assign(open, Passage{arrow, peer, departure_});
    file_->add(fmt::format(
        R"("ph":"X","name":"send",{},"dur":0,"bind_id":"{:#x}","flow_out":true,"args":{{{},"transport":"{}"}})",
        place(departure_), arrow, envelope_fields(peer, tag, length),
        tern::name_of(protocol_.peer(peer).transport())));
}

void Trace::arrived(const Request& request) {
    const std::uint64_t arrow = arrow_of(protocol_.address_of(request.peer), protocol_.transports().own(),
                                         counts_[request.peer].arrived++);
    arrivals_.insert_or_assign(&request, Passage{arrow, request.peer, Clock::now()});
}

void Trace::matched(const Request& message, const Request& receive) {
    arrivals_.erase(&receive);
    auto entry = arrivals_.extract(&message);
    if (!entry || entry.mapped().peer != message.peer) return;
    Passage& passage = entry.mapped();
    const Time now = Clock::now();
    passage.early = now - std::exchange(passage.since, now);
    entry.key() = &receive;
    arrivals_.insert(std::move(entry));
}

void Trace::ended(const Request& request) {
    const bool is_send = request.state.role == Role::send;
    const auto entry = (is_send ? open_sends_ : arrivals_).extract(&request);
    if (!entry || !file_) return;
    const Passage& passage = entry.mapped();
    const Time now = Clock::now();
    if (is_send) return add_span("sending", passage, now);
    if (request.state.rendezvous) add_span("receiving", passage, now);
    if (request.result() == TERN_ERR_PEER_LOST) return;
    file_->add(fmt::format(
        R"("ph":"X","name":"receive",{},"dur":0,"bind_id":"{:#x}","flow_in":true,"args":{{{},"early_us":{}}})",
        place(now), passage.arrow, envelope_fields(request.peer, request.tag, request.length),
        microseconds(passage.early)));
}

// Transfers overlap each other and outlive calls, so they have tracks of their own.
void Trace::add_span(const char* name, const Passage& passage, Time end) {
    for (const auto& [phase, time] : {std::pair('b', passage.since), std::pair('e', end)})
        file_->add(fmt::format(
            R"("ph":"{}","cat":"{}","name":"{}",{},"id2":{{"local":"{:#x}"}},"args":{{"peer":{}}})", phase,
            name, name, place(time), passage.arrow, static_cast<std::uint32_t>(passage.peer)));
}

} // namespace tern::diagnosis
