// Short messages of one length, one after another in a ring.
//
// Where each begins is known without its header, so the processor reads ahead and its misses overlap.
#pragma once

#include "shm/brief.hpp"
#include "shm/reply_line.hpp"

namespace tern::shm {

class Run {
public:
    // A tiny message in full is left out, as it changes the stem.
    static bool may_start_with(std::uint32_t word) {
        const RecordHeader header{word, 0, 0};
        return Stem::is_brief(word) || (header.kind() == RecordKind::message && !Stem::applies_to(header) &&
                                        header.length() <= Ring::packed_payload);
    }

    // `word` is that of the reader's next record. The run ends before `stop`, the next lap, or the record
    // that the reply line holds.
    Run(const RingReader& reader, const ReplyPort& reply, std::uint32_t word, Position stop)
        : reply_(reply.watch(reader.head())), start_(reader.ring().at(reader.head())), place_(start_),
          end_(start_ + (std::min({stop, Ring::next_lap(reader.head()), reply_.precedes}) - reader.head())),
          step_(Stem::is_brief(word) ? Ring::slot : Ring::record_end(0, RecordHeader{word, 0, 0}.length())),
          word_(word) {}

    // Shows `take` where the next record is, if it has come, and passes it if `take` returns true.
    template <typename Take>
    bool offer(Take take) {
        if (place_ >= end_ || look_at(place_) != word_ || reply_.has_changed() || !take(place_)) return false;
        place_ += step_;
        return true;
    }

    // Of a run that is not brief.
    [[nodiscard]] Record record_at(const std::byte* place) const {
        RecordHeader header = header_at(place, word_);
        return {header, {place + sizeof header, header.length()}};
    }

    [[nodiscard]] std::uint32_t word() const { return word_; }
    [[nodiscard]] std::size_t footprint() const { return static_cast<std::size_t>(place_ - start_); }

private:
    ReplyPort::Watch reply_;
    std::byte* start_;
    std::byte* place_;
    std::byte* end_;
    std::size_t step_;
    std::uint32_t word_;
};

} // namespace tern::shm
