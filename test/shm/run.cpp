#include "protocol/cluster.hpp"

#include <random>

namespace {

using namespace cluster;

struct Message {
    std::vector<std::byte> out;
    std::vector<std::byte> in;
    std::uint64_t tag;
    const Request* receive;
};

TEST(a_run_ends_at_another_length_and_at_the_reply_lines_record) {
    using namespace tern::shm;
    const auto ring = std::make_unique<Ring>();
    ReplyLine line{};
    ReplyPort writers(line, true);
    const ReplyPort readers(line, false);
    RingWriter writer;
    RingReader reader(*ring);
    const auto write = [&](int count, std::size_t length) {
        while (count-- != 0)
            writer.try_write(*ring, RecordHeader::make(RecordKind::message, length), pattern(length, 0));
    };
    const auto run_length = [&] {
        std::uint32_t word = 0;
        CHECK(reader.peek(word) && Run::may_start_with(word));
        Run run(reader, readers, word, Ring::capacity);
        int count = 0;
        while (run.offer([](const std::byte*) { return true; })) ++count;
        reader.skip(run.footprint());
        return count;
    };
    write(5, 100);
    write(3, 20);
    CHECK(writers.try_write(RecordHeader::make(RecordKind::message, 0), {}, writer.tail()));
    write(4, 20);
    CHECK_EQ(run_length(), 5);
    CHECK_EQ(run_length(), 3);
}

// Bursts of one length, broken by all that ends a run: the reply line, another length, a tag that passes a
// receive by, a short buffer, and the end of a lap.
TEST(a_run_delivers_what_single_records_would) {
    Cluster nodes(2);
    std::mt19937 random(1);
    for (std::size_t round = 0; round < 400; ++round) {
        const std::size_t usual = std::array<std::size_t, 6>{0, 3, 8, 24, 200, 256}[random() % 6];
        std::deque<Message> messages(random() % 100);
        for (Message& message : messages) {
            message.out = pattern(random() % 32 == 0 ? 5 : usual, random());
            message.in.resize(random() % 32 == 0 ? message.out.size() / 2 : message.out.size());
            message.tag = random() % 4 + (round / 8 << 32);
        }
        Request& last = nodes[0].post(1, {}, 99);
        const bool passes_one_by = round % 4 == 0;
        if (!passes_one_by) nodes[0].protocol.cancel(last);
        for (Message& message : messages) message.receive = &nodes[0].post(1, message.in, message.tag);
        for (const Message& message : messages) {
            nodes[1].send(0, message.out, message.tag);
            if (random() % 16 != 0) continue;
            nodes[1].post(0, {});
            nodes[0].send(1, {});
            nodes[1].poll();
        }
        if (passes_one_by) nodes[1].send(0, {}, 99);
        nodes.settle();

        for (const Message& message : messages) {
            CHECK(message.receive->complete());
            CHECK_EQ(message.receive->result(),
                     message.in.size() < message.out.size() ? TERN_ERR_TRUNCATED : TERN_OK);
            CHECK_EQ(message.receive->tag, message.tag);
            CHECK_EQ(message.receive->length, message.out.size());
            CHECK(std::ranges::equal(message.in, std::span(message.out).first(message.in.size())));
        }
    }
    CHECK_EQ(nodes[0].context.stats.messages_unexpected, 0);
    CHECK_EQ(nodes[0].context.stats.credit_refusals, 0);
}

} // namespace
