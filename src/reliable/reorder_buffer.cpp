#include "reliable/reorder_buffer.hpp"

#include <algorithm>
#include <bit>

namespace tern::reliable {
namespace {

// A bit for each unit that begins below this offset.
std::uint64_t units_below(std::size_t offset) {
    return (std::uint64_t{1} << (offset + FragmentHeader::unit - 1) / FragmentHeader::unit) - 1;
}

} // namespace

ReorderBuffer::Outcome ReorderBuffer::store(std::size_t place, FragmentHeader where, Bytes part) {
    if (place >= slots_.size() || slots_[place].buffer == nullptr) {
        if (place != 0 && pool_.exhausted()) return Outcome::no_room;
        if (place >= slots_.capacity()) slots_.set_capacity(std::bit_ceil(place + 1));
        std::byte* buffer = pool_.take();
        if (place >= slots_.size()) slots_.resize(place + 1);
        slots_[place] = {buffer, units_below(where.total), where.total};
    }
    Slot& slot = slots_[place];
    if (slot.size != where.total) return Outcome::inconsistent;
    const std::uint64_t units = units_below(where.offset + part.size()) & ~units_below(where.offset);
    if ((slot.missing & units) == 0) return Outcome::duplicate;
    std::memcpy(slot.buffer + where.offset, part.data(), part.size());
    slot.missing &= ~units;
    return Outcome::stored;
}

Bytes ReorderBuffer::advance() {
    const Slot slot = slots_.front();
    slots_.pop_front();
    if (slot.buffer != nullptr) pool_.give(slot.buffer);
    return {slot.buffer, slot.size};
}

Bytes ReorderBuffer::write_bitmap(std::span<std::byte, greatest_window / 8> bitmap) const {
    const MutableBytes used = bitmap.first((slots_.size() + 7) / 8);
    std::fill(used.begin(), used.end(), std::byte{0});
    std::size_t place = 0;
    for (const Slot& slot : slots_) {
        if (slot.whole()) used[place / 8] |= std::byte{1} << place % 8;
        ++place;
    }
    return used;
}

void ReorderBuffer::clear() {
    while (!empty()) advance();
}

} // namespace tern::reliable
