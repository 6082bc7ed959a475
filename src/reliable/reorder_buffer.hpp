// The packets from one peer that cannot be delivered yet: early ones, and those that came in fragments.
#pragma once

#include "reliable/buffer_pool.hpp"
#include "reliable/wire.hpp"

#include <boost/circular_buffer.hpp>

namespace tern::reliable {

// A packet's place is its distance from the next to be delivered. What a bitmap has reported is never
// dropped.
class ReorderBuffer {
public:
    enum class Outcome : std::uint8_t { stored, duplicate, no_room, inconsistent };

    explicit ReorderBuffer(BufferPool& pool) : pool_(pool) {}
    ReorderBuffer(const ReorderBuffer&) = delete;
    ~ReorderBuffer() { clear(); }

    [[nodiscard]] bool empty() const { return slots_.empty(); }
    // One past the furthest place that is taken.
    [[nodiscard]] std::size_t extent() const { return slots_.size(); }

    // `part` has passed Packet::parse. There is always room at place 0.
    Outcome store(std::size_t place, FragmentHeader where, Bytes part);

    [[nodiscard]] bool next_is_whole() const { return !empty() && slots_.front().whole(); }
    // Moves every packet up one place. Gives what was at place 0, which stays valid until the next store().
    Bytes advance();

    // Sets bit i if the packet at place i is whole, and gives the bytes that it used.
    Bytes write_bitmap(std::span<std::byte, greatest_window / 8> bitmap) const;

    void clear();

private:
    struct Slot {
        std::byte* buffer = nullptr;
        std::uint64_t missing = 0; // a bit for each unit
        std::uint16_t size = 0;

        [[nodiscard]] bool whole() const { return buffer != nullptr && missing == 0; }
    };

    BufferPool& pool_;
    boost::circular_buffer<Slot> slots_;
};

} // namespace tern::reliable
