// Messages of up to 8 bytes in a single 16-byte slot, four to a cache line.
//
// A brief record leaves out its stem: the data word and the upper half of the tag. Those are as in the last
// such message that the ring carried in full. Under MPI they change only with the communicator.
//
//  0          1       4                8                               16
//  +----------+-------+----------------+--------------------------------+
//  | 32 + size|   0   | tag, lower half|            payload             |
//  +----------+-------+----------------+--------------------------------+
#pragma once

#include "shm/ring.hpp"

namespace tern::shm {

class Stem {
public:
    static constexpr std::size_t max_payload = 8;

    static bool applies_to(RecordHeader header) {
        return header.kind() == RecordKind::message && header.length() <= max_payload;
    }

    [[nodiscard]] bool fits(RecordHeader header) const { return bits_ == bits_of(header); }
    void remember(RecordHeader header) { bits_ = bits_of(header); }

    static RecordHeader abbreviate(RecordHeader header, Bytes payload) {
        std::uint64_t packed = 0;
        if (payload.size() == max_payload) [[likely]]
            std::memcpy(&packed, payload.data(), max_payload);
        else
            for (std::size_t index = payload.size(); index-- != 0;)
                packed = packed << 8 | std::to_integer<std::uint8_t>(payload[index]);
        return {first_kind + static_cast<std::uint32_t>(payload.size()),
                static_cast<std::uint32_t>(header.tag), packed};
    }

    // Of a record's first word.
    static bool is_brief(std::uint32_t word) { return size_in(word) <= max_payload; }

    [[nodiscard]] Record expand(const std::byte* slot, std::uint32_t word) const {
        const std::uint64_t tag = bits_ >> 32 << 32 | header_at(slot, word).data;
        return {
            RecordHeader::make(RecordKind::message, size_in(word), static_cast<std::uint32_t>(bits_), tag),
            {slot + offsetof(RecordHeader, tag), size_in(word)}};
    }

private:
    static constexpr auto first_kind = static_cast<std::uint32_t>(RecordKind::shm_brief);

    static std::uint32_t size_in(std::uint32_t word) {
        return (word & ~RecordHeader::transport_bit) - first_kind;
    }
    static std::uint64_t bits_of(RecordHeader header) { return header.tag >> 32 << 32 | header.data; }

    std::uint64_t bits_ = 0;
};

} // namespace tern::shm
