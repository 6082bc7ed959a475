#include "shm/presence.hpp"

#include "unit.hpp"

namespace {

TEST(a_rank_attends_in_a_wait_or_a_loop_of_tests) {
    tern::shm::Presence presence;
    presence.set_waiting(true);
    const auto earlier = presence.glance();
    CHECK(presence.attends(earlier));
    presence.set_waiting(false);
    CHECK(!presence.attends(earlier));
    presence.note_test();
    CHECK(!presence.attends(earlier));
    presence.note_test();
    presence.note_test();
    CHECK(presence.attends(earlier));
    CHECK(!presence.attends(presence.glance()));
}

} // namespace
