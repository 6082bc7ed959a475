// Opening an endpoint, alone or in a job.
#include "endpoint/endpoint.hpp"

namespace tern {
namespace {

Reach reach_of(const boot::Job* job) {
    if (job == nullptr) return {};
    return {static_cast<std::size_t>(job->size()), job->local_size() < job->size()};
}

} // namespace

// The lock comes before the job: registering for membarrier is slow once PMIx has started its thread.
Endpoint::Endpoint(Settings settings, Start start)
    : context_(std::move(settings)), job_(start == Start::in_job ? std::make_unique<boot::Job>() : nullptr),
      protocol_(context_, reach_of(job())),
      diagnosis_(context_, protocol_, reach_of(job()).job_size, job_ ? job_->threads() : 0),
      helper_(protocol_.transports().hub(), [this](Watch& watch) { stand_in(watch); }) {
    if (shm::Hub* hub = protocol_.transports().hub()) presence_ = &hub->segment().presence;
    if (job_) {
        context_.log.set_rank(job_->rank());
        protocol_.host_names = [this](PeerId peer) { return job_->host_of(static_cast<int>(peer)); };
        TransportSet& transports = protocol_.transports();
        transports.find_rails_with(
            [this](PeerId peer) { return job_->postscript_of(static_cast<int>(peer)); });
        for (const Address& address : job_->exchange(transports.own(), transports.rail_lists()))
            protocol_.introduce(address);
    }
    if (!job_ || job_->rank() == 0)
        for (const std::string& warning : unknown_setting_warnings())
            context_.log(LogLevel::warn, "{}", warning);
    diagnosis_.start();
    helper_.start();
    if (job_) job_->take_seat();
}

Endpoint::~Endpoint() = default;

} // namespace tern
