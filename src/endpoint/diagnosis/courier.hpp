// Letters between the ranks of a job, as diagnosis records. docs/diagnostics.md gives their format.
#pragma once

#include "protocol/protocol.hpp"

namespace tern::diagnosis {

enum class Topic : std::uint8_t { blocked, finalizing, moved, question, answer, tally };

struct Letter {
    Topic topic;
    std::uint64_t round = 0;
    Bytes body{};
};

inline constexpr std::size_t longest_letter = 64 * KiB;

class Courier {
public:
    // `read` returns false if the letter makes no sense. It sends nothing.
    using Reader = std::function<bool(PeerId, const Letter&)>;

    Courier(Protocol& protocol, std::size_t job_size, Reader read)
        : protocol_(protocol), job_size_(job_size), read_(std::move(read)) {}

    [[nodiscard]] std::size_t job_size() const { return job_size_; }
    // The rank that collects letters: the lowest that is not known to be lost.
    PeerId collector();

    void send(PeerId rank, const Letter& letter);
    // Returns false if the record, or the letter that it ends, makes no sense.
    bool receive(PeerId rank, RecordHeader header, Bytes payload);

private:
    Protocol& protocol_;
    std::size_t job_size_;
    Reader read_;
    std::uint32_t collector_ = 0;
    std::unordered_map<PeerId, std::vector<std::byte>> unfinished_;
};

} // namespace tern::diagnosis
