#include "shm/reply_line.hpp"
#include "unit.hpp"

#include <algorithm>
#include <memory>
#include <random>
#include <thread>
#include <vector>

namespace {

using namespace tern;
using namespace tern::shm;

// Every word of it is a ready header of one lap or the other.
std::vector<std::byte> impostor(std::size_t length, std::uint64_t number) {
    const std::uint32_t word =
        RecordHeader::make(RecordKind::message, 8).word | (number % 2 * RecordHeader::transport_bit);
    std::vector<std::byte> bytes(length);
    for (std::size_t index = 0; index < length; ++index) bytes[index] = bytes_of(word)[index % sizeof word];
    return bytes;
}

// Runs of short records follow long ones, so that headers land on old payload and on old headers.
std::size_t length_of(std::uint64_t number) {
    std::minstd_rand random(static_cast<unsigned>(number) + 1);
    random.discard(2);
    if (number / 500 % 40 > 3) return random() % 17;
    return random() % 32 == 0 ? Ring::max_payload - random() % 3 * random() % 9999 : random() % 700;
}

RecordHeader header_of(std::uint64_t number, std::size_t length) {
    return RecordHeader::make(RecordKind::message, length, static_cast<std::uint32_t>(~number), number);
}

bool write(RingWriter& writer, Ring& ring, std::uint64_t number) {
    const std::size_t length = length_of(number);
    return writer.try_write(ring, header_of(number, length), impostor(length, number));
}

bool is_record(const Record& record, std::uint64_t number, std::size_t length) {
    return std::ranges::equal(bytes_of(record.header), bytes_of(header_of(number, length))) &&
           std::ranges::equal(record.payload, impostor(length, number));
}

bool is_empty(const RingReader& reader) {
    std::uint32_t word = 0;
    return !reader.peek(word);
}

void read(RingReader& reader, std::uint64_t number) {
    std::uint32_t word = 0;
    CHECK(reader.peek(word));
    CHECK(is_record(reader.front(word), number, length_of(number)));
    reader.pop(reader.front(word));
}

constexpr std::uint64_t records = 60000;

TEST(old_payload_never_passes_for_a_record) {
    const auto ring = std::make_unique<Ring>();
    RingWriter writer;
    RingReader reader(*ring);
    for (std::uint64_t number = 0; number < records; ++number) {
        CHECK(is_empty(reader));
        CHECK(write(writer, *ring, number));
        read(reader, number);
    }
    CHECK_GT(reader.head(), 20 * Ring::capacity);
}

TEST(clearing_the_way_spares_unread_records) {
    const auto ring = std::make_unique<Ring>();
    RingWriter writer;
    RingReader reader(*ring);
    std::minstd_rand random(1);
    for (std::uint64_t written = 0, taken = 0; written < 10 * records;) {
        for (auto burst = random() % 2000; burst != 0 && write(writer, *ring, written); --burst) ++written;
        writer.clear_the_way(*ring);
        if (random() % 16 != 0) continue;
        while (taken < written) read(reader, taken++);
    }
}

// After a header alone, the writer leaves the next flag as it finds it.
TEST(clearing_the_way_makes_no_record) {
    const auto ring = std::make_unique<Ring>();
    RingWriter writer;
    RingReader reader(*ring);
    for (std::uint64_t number = 0; number < records; ++number) {
        if (number % 1000 == 0) writer.clear_the_way(*ring);
        CHECK(writer.try_write(*ring, header_of(number, 0), {}));
        reader.skip(Ring::slot);
        CHECK(is_empty(reader));
    }
}

TEST(a_full_ring_refuses_and_keeps_what_it_holds) {
    const auto ring = std::make_unique<Ring>();
    RingWriter writer;
    RingReader reader(*ring);
    for (std::uint64_t written = 0, taken = 0; written < records;) {
        while (write(writer, *ring, written)) ++written;
        CHECK_GT(writer.tail() - reader.head(), Ring::capacity / 2);
        while (taken < written) read(reader, taken++);
        CHECK(is_empty(reader));
    }
}

TEST(a_writer_takes_over_from_one_that_died_at_any_point) {
    const auto ring = std::make_unique<Ring>();
    RingWriter writer;
    RingReader reader(*ring);
    for (std::uint64_t number = 0; number < records; ++number) {
        RingWriter victim = writer;
        if (number % 2 == 0) {
            // It published its record, and never counted it.
            CHECK(write(victim, *ring, number));
            writer.recover(*ring);
        } else {
            // It copied a payload, and never published it.
            const std::uint64_t flag = flag_at(ring->at(writer.tail()));
            CHECK(victim.try_write(*ring, header_of(0, 300), impostor(300, number / 2)));
            flag_at(ring->at(writer.tail())) = flag;
            writer.recover(*ring);
            CHECK(write(writer, *ring, number));
        }
        read(reader, number);
        CHECK(is_empty(reader));
    }
}

TEST(a_header_cannot_lead_the_reader_out_of_the_ring) {
    const auto ring = std::make_unique<Ring>();
    const RingReader reader(*ring);
    CHECK_EQ(reader.front(RecordHeader::make(RecordKind::message, 0xffffff).word).payload.size(),
             Ring::max_payload);
}

TEST(the_line_rests_after_messages_have_crossed) {
    ReplyLine line{};
    std::array ports{ReplyPort(line, true), ReplyPort(line, false)};
    // Side 1 has written its ring this far.
    constexpr Position tail = 5 * Ring::slot;
    const auto refusals_after_reading = [&](Position head) {
        ports[0].note_read(head);
        CHECK(ports[0].try_write(header_of(0, 0), {}, 0));
        ports[1].pop(tail);
        int refusals = 0;
        while (!ports[1].try_write(header_of(0, 0), {}, tail)) ++refusals;
        ports[0].pop(0);
        return refusals;
    };
    CHECK_GT(refusals_after_reading(tail - Ring::slot), 0);
    CHECK_EQ(refusals_after_reading(tail), 0);
}

// Each side sends by the line when it has the turn, else by its ring. ThreadSanitizer checks the orders.
TEST(ring_and_line_keep_one_order_between_threads) {
    const auto rings = std::make_unique<std::array<Ring, 2>>();
    ReplyLine line{};
    std::atomic<std::uint64_t> wrong = 0;
    std::atomic<std::uint64_t> by_line = 0;
    const auto side = [&](std::size_t self) {
        ReplyPort port(line, self == 0);
        RingWriter writer;
        RingReader reader((*rings)[1 - self]);
        for (std::uint64_t sent = 0, taken = 0; sent < records || taken < records;) {
            const std::size_t length = length_of(sent);
            if (sent < records &&
                (port.try_write(header_of(sent, length), impostor(length, sent), writer.tail()) ||
                 write(writer, (*rings)[self], sent)))
                ++sent;
            std::uint32_t word = 0;
            const bool in_ring = reader.peek(word);
            const bool in_line = port.peek(reader.head(), word);
            if (!in_ring && !in_line) continue;
            const Record record = in_line ? port.front(word) : reader.front(word);
            wrong += is_record(record, taken, length_of(taken)) ? 0 : 1;
            by_line += in_line ? 1 : 0;
            in_line ? port.pop(writer.tail()) : void(reader.pop(record));
            port.note_read(reader.head());
            ++taken;
        }
    };
    std::thread other(side, 1);
    side(0);
    other.join();
    CHECK_EQ(wrong.load(), 0);
    CHECK_GT(by_line.load(), 1);
}

} // namespace
