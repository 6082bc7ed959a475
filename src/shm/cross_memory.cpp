#include "shm/cross_memory.hpp"

#include <sys/uio.h>

#include <system_error>

namespace tern::shm {
namespace {

// How long a sender gets to start the rest of its sends and come to wait for them.
constexpr Duration grace = 10us;

} // namespace

bool CrossMemory::fetch(PeerId peer, const Fetch& fetch) {
    Channel& channel = hub_.channel(peer);
    if (denied_ || channel.process() == 0) return false;
    reads_.push_back({peer, &channel, fetch, Clock::now(), channel.segment()->presence.glance()});
    return true;
}

void CrossMemory::forget(PeerId peer) {
    std::erase_if(reads_, [peer](const Read& read) { return read.peer == peer; });
}

bool CrossMemory::poll(Time now) {
    while (!reads_.empty()) {
        Read& read = reads_.front();
        const Presence& sender = read.channel->segment()->presence;
        // Tests that are far apart are no loop.
        if (now - read.offered_at > 4 * grace) read.glance = sender.glance();
        const bool by_ring = sender.attends(read.glance);
        if (!by_ring && now < read.offered_at + grace) break;
        if (!by_ring && read_window(read) && read.moved < read.fetch.destination.size()) break;

        const Read over = read;
        reads_.pop_front();
        client_.fetched(over.peer, over.fetch.receive, over.moved);
        // The caller may be waiting for just this one.
        if (!by_ring) break;
    }
    return true;
}

bool CrossMemory::read_window(Read& read) {
    const MutableBytes rest = read.fetch.destination.subspan(read.moved);
    const iovec local{rest.data(), std::min(rest.size(), context_.settings.rndv_window)};
    // NOLINTNEXTLINE(performance-no-int-to-ptr): an address in another process
    const iovec remote{reinterpret_cast<void*>(read.fetch.source + read.moved), local.iov_len};
    const ssize_t moved = process_vm_readv(read.channel->process(), &local, 1, &remote, 1, 0);
    if (moved <= 0) {
        // A fault or a dead sender is this transfer's own problem.
        if (errno != EFAULT && errno != ESRCH && !std::exchange(denied_, true))
            context_.log(LogLevel::info,
                         "cross-memory attach is denied ({}); long messages go through the ring",
                         std::generic_category().message(errno));
        return false;
    }
    // If the sender has died, its process number may be another's by now.
    if (read.channel->has_died()) return false;
    read.moved += static_cast<std::size_t>(moved);
    context_.stats.cross_memory_bytes += static_cast<std::size_t>(moved);
    return true;
}

} // namespace tern::shm
