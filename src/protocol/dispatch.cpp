// From an arriving record to the code that handles it.
#include "protocol/protocol.hpp"

#include <utility>

namespace tern {

[[gnu::flatten]] void Protocol::receive_packed(PeerId source, Bytes records) {
    while (!records.empty()) {
        const auto header = take<RecordHeader>(records);
        if (!header || header->length() > records.size()) [[unlikely]]
            return reject(peer(source), RecordKind::none);
        consume(source, *header, records.first(header->length()));
        records = records.subspan(header->length());
    }
}

bool Protocol::receive(PeerId source, RecordHeader header, Bytes payload) {
    return consume(source, header, payload);
}

[[gnu::noinline]] bool Protocol::dispatch(Peer& sender, RecordHeader header, Bytes payload) {
    if (header.kind() != RecordKind::diagnosis) ++activity_;
    const bool was_filling = sender.inflow != nullptr && sender.inflow->state.role == Role::receive;
    if (!sender.lost && !handle(sender, header, payload)) reject(sender, header.kind());
    return !was_filling || sender.inflow != nullptr || !expected_.empty();
}

// Returns false if the record makes no sense.
bool Protocol::handle(Peer& sender, RecordHeader header, Bytes payload) {
    switch (header.kind()) {
    case RecordKind::traced:
    case RecordKind::opening: return on_opening(sender, header, payload);
    case RecordKind::piece: return on_piece(sender, header, payload);
    case RecordKind::accept: return on_accept(sender, header, payload);
    case RecordKind::done: return on_outcome(sender, header, TERN_OK);
    case RecordKind::cancel: return on_cancel(sender, header);
    case RecordKind::cancelled: return on_outcome(sender, header, TERN_CANCELLED);
    case RecordKind::credit: return on_credit(sender, header.data);
    case RecordKind::ask:
        if (header.data > cost_of(max_eager)) return false;
        credit_.on_ask(sender, header.data);
        return true;
    case RecordKind::recall:
        outbox_.post(sender, RecordKind::release, std::exchange(sender.credit, 0));
        return true;
    case RecordKind::release: credit_.on_release(sender, header.data); return true;
    case RecordKind::barrier:
        if (header.data >= std::numeric_limits<decltype(barrier_rounds_)>::digits) return false;
        barrier_rounds_ |= 1U << header.data;
        return true;
    case RecordKind::diagnosis: return diagnosis_sink && diagnosis_sink(sender.id, header, payload);
    case RecordKind::bulk: {
        BulkMover* const mover = transports_.mover_of(sender.transport());
        return mover != nullptr && mover->receive(sender.id, header, payload);
    }
    default: return false;
    }
}

[[gnu::cold, gnu::noinline]] void Protocol::reject(const Peer& sender, RecordKind kind) {
    if (context_.stats.records_malformed++ != 0) return;
    context_.log(LogLevel::warn, "dropped a malformed record of kind {} from {}; any more are only counted",
                 std::to_underlying(kind), describe(sender.id));
}

void Protocol::send_to_mover(PeerId destination, std::uint32_t data, std::uint64_t tag, Bytes payload) {
    outbox_.post(peer(destination), RecordHeader::make(RecordKind::bulk, payload.size(), data, tag), payload);
}

void Protocol::signal_barrier(PeerId destination, std::uint32_t round) {
    outbox_.post(peer(destination), RecordKind::barrier, round);
    transports_.flush();
}

} // namespace tern
