// One cache line that two ranks write in turn. An answer written where the question was read moves
// the line once; through two rings it would move twice. Messages that cross are slower by it, as both sides
// poll it, so a side that sees that happen keeps its turn unused for a while.
#pragma once

#include "shm/ring.hpp"

#include <limits>

namespace tern::shm {

// The lower halves of two positions: how far a side has written its ring, and read the other side's.
struct Standing {
    std::uint32_t written;
    std::uint32_t read;
};

struct alignas(apart) ReplyLine {
    static constexpr std::size_t max_payload = cache_line - sizeof(RecordHeader) - sizeof(Standing);

    std::array<std::byte, sizeof(RecordHeader)> header; // its transport bit says which side wrote last
    Standing standing; // its writer's, which places the record among those of the ring
    std::array<std::byte, max_payload> payload;
};

// One side's use of a line. Reading a record gives a side its turn, and writing one gives it away.
class ReplyPort {
public:
    ReplyPort() = default;
    // A zeroed line reads as written by the second side.
    ReplyPort(ReplyLine& line, bool first)
        : line_(&line), turn_(first ? Turn::ours : Turn::theirs),
          side_(first ? RecordHeader::transport_bit : 0) {}

    [[nodiscard]] bool attached() const { return turn_ != Turn::no_line; }
    [[nodiscard]] bool has_turn() const { return turn_ == Turn::ours; }

    bool try_write(RecordHeader header, Bytes payload, Position ring_tail) {
        if (!has_turn() || payload.size() > ReplyLine::max_payload) return false;
        if (rest_ != 0) [[unlikely]] {
            --rest_;
            return false;
        }
        turn_ = Turn::theirs;
        line_->standing = {static_cast<std::uint32_t>(ring_tail), read_};
        copy_bytes(line_->payload.data(), payload);
        header.word |= side_;
        publish(line_->header.data(), header);
        return true;
    }

    // Whether the line holds the next record. Ask after looking at the ring, not before: a ring record
    // that was written after the line's makes the line's visible.
    bool peek(Position ring_head, std::uint32_t& word) const {
        if (turn_ != Turn::theirs) return false;
        const std::uint32_t seen = look_at(line_->header.data());
        if ((seen & RecordHeader::transport_bit) == side_ || precedes(ring_head) != ring_head) return false;
        word = seen;
        return true;
    }

    // A cheaper peek(), for many ring records in a row: those before `precedes` come first, unless the line
    // changes.
    struct Watch {
        [[nodiscard]] bool has_changed() const { return look_at(header) != seen; }

        std::byte* header;
        std::uint32_t seen;
        Position precedes;
    };
    [[nodiscard]] Watch watch(Position ring_head) const {
        constexpr Position nothing = std::numeric_limits<Position>::max();
        if (turn_ != Turn::theirs) return {blank_.data(), 0, nothing};
        const std::uint32_t seen = look_at(line_->header.data());
        return {line_->header.data(), seen,
                (seen & RecordHeader::transport_bit) == side_ ? nothing : precedes(ring_head)};
    }

    [[nodiscard]] Record front(std::uint32_t word) const {
        RecordHeader header = header_at(line_->header.data(), word);
        return {header, {line_->payload.data(), std::min(header.length(), ReplyLine::max_payload)}};
    }

    void pop(Position ring_tail) {
        turn_ = Turn::ours;
        if (line_->standing.read != static_cast<std::uint32_t>(ring_tail)) rest_ = turns_of_rest;
    }

    void note_read(Position ring_head) { read_ = static_cast<std::uint32_t>(ring_head); }

private:
    enum class Turn : std::uint8_t { no_line, ours, theirs };

    static constexpr std::uint8_t turns_of_rest = 32;

    // The position that the line's record comes just before.
    [[nodiscard]] Position precedes(Position ring_head) const {
        return ring_head + (line_->standing.written - static_cast<std::uint32_t>(ring_head));
    }

    // Never written.
    alignas(8) static inline std::array<std::byte, 8> blank_{};

    ReplyLine* line_ = nullptr;
    Turn turn_ = Turn::no_line;
    std::uint8_t rest_ = 0;
    std::uint32_t side_ = 0;
    std::uint32_t read_ = 0;
};

} // namespace tern::shm
