// One cache line that two ranks write in turn. An answer written where the question was read moves
// the line once; through two rings it would move twice.
#pragma once

#include "shm/ring.hpp"

namespace tern::shm {

struct alignas(apart) ReplyLine {
    static constexpr std::size_t max_payload = cache_line - sizeof(RecordHeader) - sizeof(Position);

    std::array<std::byte, sizeof(RecordHeader)> header; // its transport bit says which side wrote last
    Position precedes; // the record comes just before this position of its writer's ring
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

    bool try_write(RecordHeader header, Bytes payload, Position ring_tail) {
        if (turn_ != Turn::ours || payload.size() > ReplyLine::max_payload) return false;
        turn_ = Turn::theirs;
        line_->precedes = ring_tail;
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
        if ((seen & RecordHeader::transport_bit) == side_ || line_->precedes != ring_head) return false;
        word = seen;
        return true;
    }

    [[nodiscard]] Record front(std::uint32_t word) const {
        RecordHeader header = header_at(line_->header.data(), word);
        return {header, {line_->payload.data(), std::min(header.length(), ReplyLine::max_payload)}};
    }

    void pop() { turn_ = Turn::ours; }

private:
    enum class Turn : std::uint8_t { no_line, ours, theirs };

    ReplyLine* line_ = nullptr;
    Turn turn_ = Turn::no_line;
    std::uint32_t side_ = 0;
};

} // namespace tern::shm
