#include "verbs/bulk_sender.hpp"

#include <endian.h>

#include <algorithm>

namespace tern::verbs {
namespace {

// Enough to keep any port busy. It bounds the memory that is pinned, and every RC send queue.
constexpr std::uint32_t most_jobs_posted = 16;
// A loan counts as posted, but lasts as long as its receiver takes.
constexpr std::ptrdiff_t most_loans = 4;
// A write, and the read that confirms it.
constexpr std::uint32_t most_rdma_in_flight = 2 * most_jobs_posted;
constexpr std::uint32_t most_datagrams_in_flight = 2 * most_chunks;
// Twice the work in flight, since a reset may leave its completions behind until the next poll.
constexpr std::size_t completion_entries = std::size_t{2} * (most_rdma_in_flight + most_datagrams_in_flight);

bool fits(const Scatter& scatter, std::size_t length) {
    if (scatter.chunk_size == 0 || scatter.wanted.size() == 0) return false;
    const std::size_t chunks = chunks_in(length, scatter.chunk_size);
    for (std::size_t chunk = chunks; chunk < most_chunks; ++chunk)
        if (scatter.wanted.has(chunk)) return false;
    return chunks <= most_chunks;
}

} // namespace

BulkSender::Outlet::Outlet(Rail& rail) : connections(rail, completion_entries, most_rdma_in_flight) {}

BulkSender::BulkSender(std::span<Rail* const> rails, Registry& registry, BulkClient& client)
    : rails_(rails), registry_(registry), client_(client) {
    for (Rail* rail : rails) outlets_.emplace_back(*rail);
}

void BulkSender::connect(PeerId peer, const Handshake& theirs) {
    Handshake ours{.rail = theirs.rail};
    ours.outcome = accept(peer, theirs, ours);
    client_.send_to_mover(peer, static_cast<std::uint32_t>(Step::connected), 0, bytes_of(ours));
}

Outcome BulkSender::accept(PeerId peer, const Handshake& theirs, Handshake& ours) {
    if (theirs.rail >= rails_.size()) return Outcome::broken;
    const Port& port = rails_[theirs.rail]->port();
    if (!port.up() || !port.offers_rc()) return Outcome::broken;

    Outlet& outlet = outlets_[theirs.rail];
    ConnectionPool& pool = outlet.connections;
    Connection* connection = nullptr;
    Outcome outcome = Outcome::busy;
    try {
        if (rails_.size() > 1 && !outlet.sink) outlet.sink.emplace(port, 1);
        connection = pool.claim(peer);
        if (connection == nullptr) return Outcome::busy;
        connection->first_packet = theirs.first_packet & 0xffffffU;
        if (const auto terms = pool.establish(*connection, theirs, IBV_ACCESS_REMOTE_READ, rails_.size())) {
            ours = pool.offer(*connection, theirs.rail);
            ours.mtu = static_cast<std::uint8_t>(terms->mtu);
            ours.migrates = static_cast<std::uint8_t>(terms->migrates);
            return Outcome::done;
        }
    } catch (const Error& error) {
        port.context().log(LogLevel::info, "{} cannot accept a connection: {}", port.name(), error.what());
        outcome = Outcome::broken;
    }
    if (connection != nullptr) ConnectionPool::close(*connection);
    return outcome;
}

bool BulkSender::request(PeerId peer, std::uint64_t window, const Request& request,
                         const std::optional<Scatter>& scatter) {
    const Bytes message = client_.lend(peer, request.send);
    if (request.length == 0 || request.offset > message.size() ||
        request.length > message.size() - request.offset)
        return false;
    if (scatter && !fits(*scatter, request.length)) return false;

    Job& job = jobs_.emplace_back(
        Job{++jobs_made_, peer, window, request, scatter, message.subspan(request.offset, request.length)});
    // Writes wait for the poll that follows, so that no loan waits behind one.
    if (const auto refusal = admit(job))
        finish(std::prev(jobs_.end()), *refusal);
    else if (should_lend(job))
        lend(job);
    return true;
}

// A lone window is written, which is a trip quicker. Of several, every other one is lent.
bool BulkSender::should_lend(const Job& job) const {
    if (job.connection == nullptr || jobs_posted_ >= most_jobs_posted) return false;
    int surplus = 0;
    for (const Job& other : jobs_)
        if (other.connection == job.connection && &other != &job) surplus += other.lent ? -1 : 1;
    return surplus > 0 && std::ranges::count(jobs_, true, &Job::lent) < most_loans;
}

void BulkSender::lend(Job& job) {
    job.region = registry_.cover(job.request.rail, job.source, read_remotely);
    if (!job.region) return;
    job.lent = true;
    job.answers = false;
    job.posted_on = &job.connection->pair;
    ++jobs_posted_;
    const Loan loan{reinterpret_cast<std::uintptr_t>(job.source.data()), job.region->rkey};
    client_.send_to_mover(job.peer, static_cast<std::uint32_t>(Step::lent), job.window, bytes_of(loan));
}

// The loan may have ended already, with its connection.
void BulkSender::returned(PeerId peer, std::uint64_t window) {
    const auto loan = std::ranges::find_if(
        jobs_, [&](const Job& job) { return job.lent && job.peer == peer && job.window == window; });
    if (loan != jobs_.end()) finish(loan, {Outcome::done});
}

// Gives the job its connection or address handle, or else the reason why not.
std::optional<Reply> BulkSender::admit(Job& job) {
    if (job.request.rail >= rails_.size() || !rails_[job.request.rail]->port().up())
        return Reply{Outcome::broken};
    Rail& rail = *rails_[job.request.rail];
    Outlet& outlet = outlets_[job.request.rail];

    if (!job.scatter) {
        Connection* connection = outlet.connections.find(job.peer);
        if (connection == nullptr || !connection->pair.sound()) return Reply{Outcome::stale};
        if (job.source.size() > connection->longest) return Reply{Outcome::broken};
        connection->hold();
        job.connection = connection;
        return std::nullopt;
    }
    try {
        Path& path = rail.paths().to(job.scatter->contact);
        if (const Readiness readiness = rail.paths().prepare(path); readiness != Readiness::ready)
            return Reply{readiness == Readiness::pending ? Outcome::busy : Outcome::broken};
        if (job.scatter->chunk_size > bytes_in(path.mtu))
            return Reply{Outcome::too_long, static_cast<std::uint8_t>(path.mtu)};
        job.handle = path.handle;
        if (!outlet.datagrams)
            outlet.datagrams.emplace(rail.port(), outlet.connections.completions(), IBV_QPT_UD,
                                     ibv_qp_cap{most_datagrams_in_flight, 1, 1, 1, 0});
        if (!outlet.datagrams->sound() && outlet.datagrams_in_flight == 0) {
            outlet.datagrams->reset();
            outlet.datagrams->start_datagrams(DatagramQueues::queue_key);
        }
        return std::nullopt;
    } catch (const Error& error) {
        rail.port().context().log(LogLevel::info, "{} cannot scatter datagrams: {}", rail.port().name(),
                                  error.what());
        return Reply{Outcome::broken};
    }
}

template <typename Predicate>
void BulkSender::abandon_if(Predicate condemned) {
    for (auto job = jobs_.begin();
         (job = std::find_if(jobs_.begin(), jobs_.end(), condemned)) != jobs_.end();) {
        if (job->posted_on != nullptr)
            abandon(*job->posted_on);
        else
            finish(job, {Outcome::broken});
    }
}

bool BulkSender::advance(Time now) {
    const std::size_t before = jobs_.size();
    bool reaped = false;
    for (Outlet& outlet : outlets_) reaped |= reap(outlet);
    // A dead adapter completes nothing, not even with an error.
    abandon_if([&](const Job& job) { return !rails_[job.request.rail]->port().up(); });
    abandon_overdue(now);
    if (jobs_posted_ < jobs_.size()) start_waiting_jobs();
    return jobs_.size() != before || reaped;
}

bool BulkSender::reap(Outlet& outlet) {
    bool any = false;
    std::array<ibv_wc, 32> room;
    for (std::span<ibv_wc> batch; !(batch = outlet.connections.poll(room)).empty(); any = true) {
        for (const ibv_wc& completion : batch) {
            const auto job = std::ranges::find(jobs_, completion.wr_id, &Job::number);
            if (job == jobs_.end()) continue; // abandoned
            if (completion.status != IBV_WC_SUCCESS) {
                const Port& port = rails_[job->request.rail]->port();
                port.context().log(LogLevel::info, "a zero-copy send on {} failed: {}", port.name(),
                                   ibv_wc_status_str(completion.status));
                abandon(*job->posted_on, completion.status != IBV_WC_WR_FLUSH_ERR ? job->number : 0);
            } else if (--job->completions_due == 0) {
                finish(job, {Outcome::done});
            }
        }
    }
    return any;
}

void BulkSender::abandon_overdue(Time now) {
    const auto is_overdue = [&](const Job& job) { return now >= job.deadline; };
    for (auto job = jobs_.begin(); (job = std::ranges::find_if(jobs_, is_overdue)) != jobs_.end();) {
        const Port& port = rails_[job->request.rail]->port();
        port.context().log(LogLevel::info, "a zero-copy send on {} is overdue", port.name());
        abandon(*job->posted_on, job->number, Outcome::overdue);
    }
}

std::size_t BulkSender::bytes_posted() const {
    std::size_t bytes = 0;
    for (const Job& job : jobs_)
        if (job.posted_on != nullptr) bytes += job.source.size();
    return bytes;
}

bool BulkSender::has_loan(PeerId peer) const {
    return std::ranges::any_of(jobs_, [&](const Job& job) { return job.lent && job.peer == peer; });
}

// A job waits for those that are posted, which end in a completion, with their port or at their deadline. A
// loan lasts as long as its receiver likes, so only that receiver's jobs wait for it.
void BulkSender::start_waiting_jobs() {
    for (auto job = jobs_.begin(); job != jobs_.end() && jobs_posted_ < most_jobs_posted;) {
        if (job->posted_on != nullptr) {
            ++job;
            continue;
        }
        Outlet& outlet = outlets_[job->request.rail];
        if (job->scatter &&
            outlet.datagrams_in_flight + job->scatter->wanted.size() > most_datagrams_in_flight)
            return;
        QueuePair& pair = job->scatter ? *outlet.datagrams : job->connection->pair;
        if (!pair.sound()) {
            job = finish(job, {Outcome::stale});
            continue;
        }
        job->region = registry_.cover(job->request.rail, job->source, read_locally);
        if (!job->region) {
            if (std::cmp_greater(jobs_posted_, std::ranges::count(jobs_, true, &Job::lent))) return;
            job = has_loan(job->peer) ? std::next(job) : finish(job, {Outcome::no_memory});
            continue;
        }
        job->posted_on = &pair;
        job->deadline = completion_deadline(bytes_posted());
        ++jobs_posted_;
        job->scatter ? post_chunks(*job) : post_write(*job);
        if (!pair.sound()) return abandon(pair);
        // Work that is over as soon as it is posted has been done by this core, so its reply goes before
        // more.
        const std::size_t jobs = jobs_.size();
        reap(outlet);
        if (jobs_.size() != jobs) return;
    }
}

// A write completes once the other adapter has it, which may be before it is in memory, and a reply on
// another rail could overtake it there. A read is answered only after the writes before it are in place.
void BulkSender::post_write(Job& job) {
    ibv_sge source = segment(job.source.data(), job.source.size(), job.region->lkey);
    ibv_send_wr write{.wr_id = job.number,
                      .sg_list = &source,
                      .num_sge = 1,
                      .opcode = IBV_WR_RDMA_WRITE,
                      .send_flags = IBV_SEND_SIGNALED};
    write.wr.rdma = {job.request.target, job.request.key};
    job.completions_due = 1;
    const std::optional<PinnedPages>& sink = outlets_[job.request.rail].sink;
    if (!sink || job.request.readable == 0) return job.posted_on->post(write);

    ibv_sge last_byte = segment(sink->data(), 1, sink->key());
    ibv_send_wr read = write;
    read.sg_list = &last_byte;
    read.opcode = IBV_WR_RDMA_READ;
    read.wr.rdma.remote_addr += job.source.size() - 1;
    write.send_flags = 0;
    write.next = &read;
    job.posted_on->post(write);
}

void BulkSender::post_chunks(Job& job) {
    const Scatter& scatter = *job.scatter;
    const std::size_t count = scatter.wanted.size();
    const bool signal_all = rails_[job.request.rail]->port().must_signal_all();
    outlets_[job.request.rail].datagrams_in_flight += count;
    job.completions_due = signal_all ? count : 1;

    std::vector<ibv_send_wr> sends(count);
    std::vector<ibv_sge> segments(count);
    for (std::uint32_t chunk = 0, i = 0; i < count; ++chunk) {
        if (!scatter.wanted.has(chunk)) continue;
        const Bytes bytes = chunk_of(job.source, scatter.chunk_size, chunk);
        const bool last = i + 1 == count;
        segments[i] = segment(bytes.data(), bytes.size(), job.region->lkey);
        sends[i] = {.wr_id = job.number,
                    .next = last ? nullptr : &sends[i + 1],
                    .sg_list = &segments[i],
                    .num_sge = 1,
                    .opcode = IBV_WR_SEND_WITH_IMM,
                    .send_flags = last || signal_all ? unsigned{IBV_SEND_SIGNALED} : 0};
        sends[i].imm_data = htobe32(scatter.label + chunk);
        sends[i].wr.ud = {job.handle.get(), queue_pair_of(scatter.contact), job.request.key};
        ++i;
    }
    job.posted_on->post(sends.front());
}

BulkSender::Jobs::iterator BulkSender::finish(Jobs::iterator job, Reply reply) {
    if (job->connection != nullptr) job->connection->let_go();
    if (job->posted_on != nullptr) {
        --jobs_posted_;
        if (job->scatter) outlets_[job->request.rail].datagrams_in_flight -= job->scatter->wanted.size();
    }
    // The reply goes first, so that the receiver need not wait for the region to be released.
    if (job->answers)
        client_.send_to_mover(job->peer, static_cast<std::uint32_t>(Step::reply), job->window,
                              bytes_of(reply));
    return jobs_.erase(job);
}

void BulkSender::abandon(QueuePair& pair, std::uint64_t culprit, Outcome cause) {
    pair.reset();
    for (auto job = jobs_.begin(); job != jobs_.end();) {
        // The datagram queue pair is shared, so its failure says nothing about the other jobs' rails.
        const bool blameless = cause == Outcome::broken && job->scatter && job->number != culprit;
        job = job->posted_on != &pair ? std::next(job) : finish(job, {blameless ? Outcome::stale : cause});
    }
}

void BulkSender::end_send(PeerId peer, Handle send) {
    abandon_if([&](const Job& job) { return job.peer == peer && job.request.send == send; });
}

void BulkSender::forget(PeerId peer) {
    for (Job& job : jobs_) job.answers &= job.peer != peer;
    abandon_if([&](const Job& job) { return job.peer == peer; });
    for (Outlet& outlet : outlets_)
        if (Connection* connection = outlet.connections.find(peer)) ConnectionPool::close(*connection);
}

Time BulkSender::arm(Time now) {
    for (Outlet& outlet : outlets_) outlet.connections.arm(now);
    Time earliest = never;
    for (const Job& job : jobs_) earliest = std::min(earliest, job.deadline);
    return earliest;
}

void BulkSender::add_descriptors(std::vector<int>& descriptors) const {
    for (const Outlet& outlet : outlets_) descriptors.push_back(outlet.connections.descriptor());
}

} // namespace tern::verbs
