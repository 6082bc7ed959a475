#include "endpoint/diagnosis/courier.hpp"

namespace tern::diagnosis {
namespace {

// A record's data is its letter's topic, and this bit in all but the last.
constexpr std::uint32_t continued = 0x100;

} // namespace

// A rank never loses itself, so the search ends within the job.
PeerId Courier::collector() {
    while (protocol_.hopeless(PeerId{collector_})) ++collector_;
    return PeerId{collector_};
}

void Courier::send(PeerId rank, const Letter& letter) {
    Peer& peer = protocol_.peer(rank);
    Bytes rest = letter.body;
    do {
        const Bytes part = rest.first(std::min(rest.size(), guaranteed_payload));
        rest = rest.subspan(part.size());
        const std::uint32_t data = static_cast<std::uint32_t>(letter.topic) | (rest.empty() ? 0 : continued);
        protocol_.outbox().post(
            peer, RecordHeader::make(RecordKind::diagnosis, part.size(), data, letter.round), part);
    } while (!rest.empty());
    protocol_.transports().flush();
}

bool Courier::receive(PeerId rank, RecordHeader header, Bytes payload) {
    const std::uint32_t topic = header.data & ~continued;
    if (static_cast<std::size_t>(rank) >= job_size_ || topic > static_cast<std::uint32_t>(Topic::tally))
        return false;

    std::vector<std::byte> body = std::move(unfinished_[rank]);
    unfinished_.erase(rank);
    if (payload.size() > std::min(guaranteed_payload, longest_letter - body.size())) return false;
    body.append_range(payload);
    if ((header.data & continued) == 0) return read_(rank, {static_cast<Topic>(topic), header.tag, body});
    unfinished_.emplace(rank, std::move(body));
    return true;
}

} // namespace tern::diagnosis
