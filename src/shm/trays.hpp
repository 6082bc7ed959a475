// Buffers for long payloads that pass back and forth between two ranks, as the reply line does for short
// ones.
//
// Whoever last read a tray may write it, and finds its lines in its own cache, where a ring's lines are in
// the other core's. Trays are never sent back empty: traffic in one direction runs out of them, and uses the
// ring.
#pragma once

#include "shm/ring.hpp"

#include <bit>

namespace tern::shm {

struct Trays {
    static constexpr std::uint32_t count = 16;
    // Up to this length a reader polls the ring's lines as they are written, which is as fast.
    static constexpr std::size_t longest_for_ring = 2 * KiB;

    alignas(4 * KiB) std::array<std::array<std::byte, Ring::max_payload>, count> payloads;
};

// The trays that one side of a pair holds. A `shm_tray` record passes one on: its data is the tray's number,
// and its payload the header of the record in the tray.
class TrayRack {
public:
    TrayRack() = default;
    TrayRack(Trays& trays, bool holds_all)
        : trays_(&trays), held_(holds_all ? (1U << Trays::count) - 1 : 0) {}

    [[nodiscard]] bool suits(Bytes payload) const {
        return payload.size() > Trays::longest_for_ring && held_ != 0;
    }
    // Whether the payload would go by tray, if the other side did not have them all.
    [[nodiscard]] bool lacks_one_for(Bytes payload) const {
        return payload.size() > Trays::longest_for_ring && held_ == 0 && trays_ != nullptr;
    }

    // Gives up a tray, and returns its number.
    std::uint32_t load(Bytes payload) {
        const auto number = static_cast<std::uint32_t>(std::countr_zero(held_));
        held_ &= held_ - 1;
        copy_over_shared(trays_->payloads[number].data(), payload);
        return number;
    }

    // Nothing if the ticket is malformed. The tray is the reader's only after keep().
    [[nodiscard]] std::optional<Record> open(Record ticket) const {
        const auto header = take<RecordHeader>(ticket.payload);
        if (trays_ == nullptr || !header || ticket.header.data >= Trays::count ||
            header->length() > Ring::max_payload)
            return std::nullopt;
        return Record{*header, Bytes(trays_->payloads[ticket.header.data]).first(header->length())};
    }
    void keep(std::uint32_t number) { held_ |= 1U << number; }

private:
    Trays* trays_ = nullptr;
    std::uint32_t held_ = 0; // a bit each
};

} // namespace tern::shm
