// When a reader rests.
#include "udp/moderator.hpp"

#include "unit.hpp"

namespace tern::test {
namespace {

// Of twenty messages, each a run of long datagrams and then a short one, how many datagrams prompt a rest.
std::size_t rests(std::size_t run, Duration spacing, Duration between_messages) {
    udp::Moderator moderator;
    Time now(1h);
    std::size_t count = 0;
    for (int message = 0; message < 20; ++message, now += between_messages) {
        for (std::size_t i = 0; i < run; ++i) count += moderator.note_long(1, now += spacing) ? 1 : 0;
        moderator.note_other();
    }
    return count;
}

TEST(a_dense_stream_is_read_in_batches) { CHECK_GT(rests(1000, 1500ns, 0us), 19'000); }

TEST(exchanges_and_slow_streams_are_read_at_once) {
    CHECK_EQ(rests(45, 1us, 10us), 0);
    CHECK_EQ(rests(1000, 5us, 0us), 0);
}

} // namespace
} // namespace tern::test
