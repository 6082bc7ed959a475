#include "shm/channel.hpp"

#include <bit>

namespace tern::shm {
namespace {

// How many records earn a ring. A long one counts for several.
constexpr std::uint32_t busy_load = 32;
constexpr std::size_t bytes_per_load = 2 * KiB;

// Every writer needs room for the longest record and those that announce it, or short ones could
// starve long ones.
constexpr std::size_t inbox_room = Ring::max_record + 4 * cache_line;

// An inbox's lock is held for one copy, unless its holder has lost its core.
constexpr int lock_attempts = 16;

bool try_lock(Inbox& inbox) {
    for (int attempt = 0; attempt < lock_attempts; ++attempt, relax()) {
        const RobustMutex::Attempt outcome = inbox.lock.try_lock();
        if (outcome == RobustMutex::Attempt::busy) continue;
        if (outcome == RobustMutex::Attempt::inherited) {
            inbox.writer.recover(inbox.ring);
            inbox.last_sender = {};
        }
        return true;
    }
    return false;
}

void append(Inbox& inbox, RecordKind kind, std::uint32_t data, std::uint64_t tag, Bytes payload = {}) {
    inbox.writer.try_write(inbox.ring, RecordHeader::make(kind, payload.size(), data, tag), payload);
}

} // namespace

std::size_t Channel::try_stream(Handle handle, Bytes bytes, Custody custody) {
    // The core has the peer's pieces to copy meanwhile, and each brings a tray.
    const bool waits_for_trays =
        custody == Custody::borrow && inflows_ != 0 && ring_ != nullptr && sends_by_ring_;
    std::size_t sent = 0;
    while (sent < bytes.size()) {
        const Bytes piece = bytes.subspan(sent, std::min(bytes.size() - sent, max_payload()));
        if (waits_for_trays && trays_.lacks_one_for(piece)) break;
        if (!try_send(RecordHeader::make(RecordKind::piece, piece.size(), static_cast<std::uint32_t>(handle)),
                      piece))
            break;
        sent += piece.size();
    }
    return sent;
}

bool Channel::try_write_by_tray(RecordHeader header, Bytes payload) {
    if (!writer_.has_room(*ring_, 2 * Ring::slot)) return false;
    return try_write(RecordHeader::make(RecordKind::shm_tray, sizeof header, trays_.load(payload)),
                     bytes_of(header));
}

void Channel::attach_line(Segment& segment, std::size_t line, bool first) {
    reply_ = ReplyPort(segment.lines[line], first);
    if (line < Segment::lines_with_trays) trays_ = TrayRack(segment.trays[line], first);
}

bool Channel::try_send_by_inbox(RecordHeader header, Bytes payload) {
    if (!segment_ || !try_lock(segment_->inbox)) return false;
    const bool sent = write_to_inbox(header, payload);
    segment_->inbox.lock.unlock();
    if (sent) wake();
    return sent;
}

bool Channel::write_to_inbox(RecordHeader header, Bytes payload) {
    Inbox& inbox = segment_->inbox;
    if (!inbox.writer.has_room(inbox.ring, inbox_room)) return false;
    if (!introduced_)
        append(inbox, RecordKind::shm_hello, 0, 0, bytes_of(own_));
    else if (inbox.last_sender != own_.id())
        append(inbox, RecordKind::shm_from, 0, static_cast<std::uint64_t>(own_.id()));
    introduced_ = true;
    inbox.last_sender = own_.id();
    inbox.writer.try_write(inbox.ring, header, payload);

    if (inbox_load_ < busy_load)
        inbox_load_ += 1 + static_cast<std::uint32_t>(payload.size() / bytes_per_load);
    if (inbox_load_ >= busy_load) try_enter_ring();
    return true;
}

// Under the inbox's lock, with room in it.
void Channel::try_enter_ring() {
    Inbox& inbox = segment_->inbox;
    const auto ring = static_cast<std::uint32_t>(std::countr_one(inbox.rings_taken.load()));
    if (ring == Segment::ring_count) return;
    inbox.rings_taken |= 1U << ring;

    // Only one side of a pair picks its reply line.
    std::uint64_t line = Segment::line_count;
    if (!reply_.attached() && own_.id() < id_ && inbox.lines_taken < Segment::line_count) {
        line = inbox.lines_taken++;
        attach_line(*segment_, line, true);
    }
    ring_ = &segment_->rings[ring];
    writer_.enter(*ring_);
    stem_ = {};
    append(inbox, RecordKind::shm_enter, ring, line);
}

// A ring with no room for the last record is in use after all.
void Channel::leave_ring() {
    if (ring_ == nullptr || !writer_.try_write(*ring_, RecordHeader::make(RecordKind::shm_leave, 0), {}))
        return;
    ring_ = nullptr;
    inbox_load_ = 0;
}

void Channel::disconnect() {
    ring_ = nullptr;
    reply_ = {};
    trays_ = {};
    segment_.reset();
    process_ = 0;
    buried_ = true;
}

void Channel::ring_bell() {
    if (segment_->asleep.exchange(false)) door_.ring(id_);
}

bool Channel::has_died() {
    if (!segment_ || segment_->pulse.try_lock() == RobustMutex::Attempt::busy) return false;
    segment_->pulse.unlock();
    return true;
}

} // namespace tern::shm
