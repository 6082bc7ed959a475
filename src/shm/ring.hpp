// A queue of records in shared memory, for one writer and one reader at a time.
//
// A record starts on a slot, and its first word is its own ready flag: the transport bit equals the
// parity of the lap. A short record is thus one cache-line transfer. A record that reaches the end of
// the ring runs on into the overhang, so none is ever split.
#pragma once

#include "base/cpu.hpp"
#include "base/record.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <utility>

namespace tern::shm {

// Counts the bytes that a writer has passed. It never repeats, even from one ring to the writer's next.
using Position = std::uint64_t;

inline std::atomic_ref<std::uint64_t> flag_at(std::byte* place) {
    return std::atomic_ref(*reinterpret_cast<std::uint64_t*>(place));
}

struct Ring {
    static constexpr std::size_t capacity = 256 * KiB;
    static constexpr std::size_t slot = sizeof(RecordHeader);
    static constexpr std::size_t short_payload = slot;
    static constexpr std::size_t max_payload = 32 * KiB;
    static constexpr std::size_t max_record = max_payload + 2 * cache_line;
    // A payload longer than this starts on a line of its own, away from the flag that the reader polls.
    static constexpr std::size_t packed_payload = 256;

    alignas(apart) std::atomic<Position> consumed;
    alignas(apart) std::array<std::byte, capacity + max_record> bytes;

    std::byte* at(Position position) { return &bytes[position % capacity]; }

    // Zeroed memory is empty for the first lap.
    static constexpr std::uint32_t ready_bit(Position position) {
        return static_cast<std::uint32_t>(~position / (capacity / RecordHeader::transport_bit)) &
               RecordHeader::transport_bit;
    }
    static constexpr Position next_lap(Position position) { return (position | (capacity - 1)) + 1; }
    static constexpr Position payload_start(Position record, std::size_t length) {
        return length <= packed_payload ? record + sizeof(RecordHeader) : (record | (cache_line - 1)) + 1;
    }
    static constexpr Position record_end(Position record, std::size_t length) {
        return (payload_start(record, length) + length + slot - 1) / slot * slot;
    }
};

// A header's first half is stored last, and makes the record visible.
inline void publish(std::byte* place, RecordHeader header) {
    const std::uint64_t tag = header.tag;
    std::memcpy(place + offsetof(RecordHeader, tag), &tag, sizeof tag);
    // Release: pairs with look_at().
    flag_at(place).store(header.word | std::uint64_t{header.data} << 32, std::memory_order_release);
}

// The `word` of the header at this place, which may not be ready.
inline std::uint32_t look_at(std::byte* place) {
    return static_cast<std::uint32_t>(flag_at(place).load(std::memory_order_acquire));
}

inline RecordHeader header_at(const std::byte* place, std::uint32_t word) {
    return {word & ~RecordHeader::transport_bit, load<std::uint32_t>(place + offsetof(RecordHeader, data)),
            load<std::uint64_t>(place + offsetof(RecordHeader, tag))};
}

// Holds no pointer, so that the writers of an inbox can share one. All zeros is its first state.
class RingWriter {
public:
    // Moves to a zeroed ring that has no reader yet, at the start of an even lap.
    void enter(Ring& ring) {
        constexpr Position two_laps = 2 * Ring::capacity;
        tail_ = limit_ = stale_until_ = burst_start_ = (tail_ / two_laps + 1) * two_laps;
        ring.consumed = tail_;
    }

    [[nodiscard]] Position tail() const { return tail_; }

    // Whether records of this many bytes, and the flag after them, fit.
    bool has_room(Ring& ring, std::size_t bytes) {
        if (tail_ + bytes < limit_) [[likely]]
            return true;
        // Acquire: pairs with the reader's release, after which it has left those bytes.
        limit_ = ring.consumed.load(std::memory_order_acquire) + Ring::capacity;
        return tail_ + bytes < limit_;
    }

    // A header alone, if it is known to fit.
    bool try_write_slot(Ring& ring, RecordHeader header) {
        const Position start = tail_;
        if (start + Ring::slot >= limit_) [[unlikely]]
            return false;
        prefetch_to_write(ring.at(start) + lookahead);
        commit(ring, header, start, start + Ring::slot);
        return true;
    }

    bool try_write(Ring& ring, RecordHeader header, Bytes payload) {
        if (payload.size() > Ring::short_payload) return try_write_long(ring, header, payload);
        const std::size_t size = payload.empty() ? Ring::slot : 2 * Ring::slot;
        if (!has_room(ring, size)) [[unlikely]]
            return false;
        const Position start = tail_;
        if (!payload.empty()) stale_until_ = start + size + Ring::capacity;
        prefetch_to_write(ring.at(start + lookahead));
        copy_bytes(ring.at(start) + sizeof header, payload);
        commit(ring, header, start, start + size);
        return true;
    }

    // For a writer with time to spare. If it has just written a burst of short records, another probably
    // follows, which will go out at the speed of the writer's own cache if its lines are there.
    void clear_the_way(Ring& ring) {
        const std::size_t burst = std::min(tail_ - std::exchange(burst_start_, tail_), longest_burst);
        if (burst < shortest_burst || !has_room(ring, apart + burst)) return;
        // The reader is polling the tail's line.
        const Position from = (tail_ + apart) / cache_line * cache_line;
        const std::size_t length = std::min(burst, Ring::next_lap(from) - from);
        fill_over_shared({ring.at(from), length}, Ring::ready_bit(from) ^ RecordHeader::transport_bit);
    }

    // Takes over from a writer that died, perhaps after publishing a record but before counting it.
    void recover(Ring& ring) {
        const std::uint32_t word = look_at(ring.at(tail_));
        if ((word & RecordHeader::transport_bit) == Ring::ready_bit(tail_))
            tail_ = Ring::record_end(tail_, RecordHeader{word, 0, 0}.length());
        stale_until_ = tail_ + Ring::max_record + Ring::capacity;
    }

private:
    // Stores leave a core in order, so one that must first take its line from the reader holds up the
    // rest. Lines are therefore taken ahead, and not only far ahead, as the reader's prefetcher takes some
    // back.
    static constexpr std::size_t lookahead = 3 * cache_line;
    static constexpr std::size_t shortest_burst = 8 * KiB;
    static constexpr std::size_t longest_burst = 32 * KiB;

    [[gnu::noinline]] bool try_write_long(Ring& ring, RecordHeader header, Bytes payload) {
        const Position end = Ring::record_end(tail_, payload.size());
        if (!has_room(ring, end - tail_)) return false;
        std::byte* const record = ring.at(tail_);
        std::byte* const place = record + (Ring::payload_start(tail_, payload.size()) - tail_);
        if (payload.size() <= Ring::packed_payload) {
            for (const std::byte* line = record; line < place + payload.size(); line += cache_line) {
                prefetch_to_write(line + 2 * lookahead);
                prefetch_to_write(line + 5 * lookahead);
            }
            std::memcpy(place, payload.data(), payload.size());
        } else {
            if (payload.size() > 4 * KiB) prefetch_to_write(ring.at(end));
            copy_over_shared(place, payload);
            burst_start_ = end;
        }
        stale_until_ = end + Ring::capacity;
        commit(ring, header, tail_, end);
        return true;
    }

    void commit(Ring& ring, RecordHeader header, Position start, Position end) {
        // Where the last lap left a header, that flag already says "not ready". Old payload could say
        // anything. Relaxed: the reader looks there only after it has acquired this record.
        if (end < stale_until_)
            flag_at(ring.at(end))
                .store(Ring::ready_bit(end) ^ RecordHeader::transport_bit, std::memory_order_relaxed);
        header.word |= Ring::ready_bit(start);
        publish(ring.at(start), header);
        tail_ = end;
    }

    Position tail_ = 0;
    Position limit_ = 0;
    Position stale_until_ = 0; // slots before this one may hold payload of the lap before
    Position burst_start_ = 0;
};

struct Record {
    RecordHeader header;
    Bytes payload;
};

class RingReader {
public:
    explicit RingReader(Ring& ring) : ring_(&ring), head_(ring.consumed / Ring::slot * Ring::slot) {}

    [[nodiscard]] Ring& ring() const { return *ring_; }
    [[nodiscard]] const std::byte* slot() const { return ring_->at(head_); }
    [[nodiscard]] Position head() const { return head_; }

    // Whether a record is ready; if so, `word` is its first word.
    bool peek(std::uint32_t& word) const {
        word = look_at(ring_->at(head_));
        return (word & RecordHeader::transport_bit) == Ring::ready_bit(head_);
    }

    // The record that peek() found. Its payload is inside the ring whatever its header claims.
    [[nodiscard]] Record front(std::uint32_t word) const {
        const std::byte* const place = ring_->at(head_);
        RecordHeader header = header_at(place, word);
        const std::size_t length = std::min(header.length(), Ring::max_payload);
        return {header, {place + (Ring::payload_start(head_, length) - head_), length}};
    }

    // Returns whether it gave room back to the writer, which it does seldom, as that line is shared.
    bool pop(const Record& record) { return skip(footprint(record)); }
    [[nodiscard]] std::size_t footprint(const Record& record) const {
        return Ring::record_end(head_, record.payload.size()) - head_;
    }
    bool skip(std::size_t footprint) {
        head_ += footprint;
        if (head_ < next_report_) [[likely]]
            return false;
        // Release: pairs with the acquire in has_room().
        ring_->consumed.store(head_, std::memory_order_release);
        next_report_ = head_ + report_every;
        return true;
    }

private:
    static constexpr std::size_t report_every = Ring::capacity / 8;

    Ring* ring_;
    Position head_;
    Position next_report_ = head_ + report_every;
};

} // namespace tern::shm
