// Which port, GID and partition are used, and what the user is told when none will do.
#include "node.hpp"
#include "verbs/survey.hpp"

#include <net/if.h>

#include <filesystem>

using namespace tern;
using namespace tern::test;

namespace {

std::vector<DeviceReport> survey(const Options& options = {}) {
    return verbs::survey(settings_with(options));
}

std::string chosen(const Options& options = {}) {
    std::string names;
    for (const DeviceReport& report : survey(options))
        if (report.chosen) names += report.name + ";";
    return names;
}

model::Host& first_host() { return model::conditions().hosts[0]; }

} // namespace

TEST(ports_are_named_in_every_way) {
    model::rebuild(Profile::roce);
    first_host().adapter_count = 2;
    model::port(0, 2).gids[4].interface = ::if_nametoindex("lo");
    CHECK_EQ(chosen({"TERN_DEVICES=model_1"}), "model_1:1;");
    CHECK_EQ(chosen({"TERN_DEVICES= MODEL_1:2 "}), "model_1:2;");
    CHECK_EQ(chosen({"TERN_DEVICES=1"}), "model_1:1;");
    CHECK_EQ(chosen({"TERN_DEVICES=0:2,1:1,model_0:2"}), "model_0:2;model_1:1;");
    CHECK_EQ(chosen({"TERN_DEVICES=lo"}), "model_0:2;");
    CHECK_EQ(chosen({"TERN_DEVICES=127.0.0.0/8"}), "model_0:1;");
    CHECK_THROWS(Node(0, {"TERN_DEVICES=model_0:3"}), "model_0:1 model_0:2 model_1:1 model_1:2");
}

TEST(the_fastest_active_port_is_the_default) {
    model::rebuild(Profile::infiniband);
    CHECK_EQ(chosen(), "model_0:1;");
    model::port(0, 2).speed = 64;
    CHECK_EQ(chosen(), "model_0:2;");
    model::port(0, 2).active = false;
    CHECK_EQ(chosen(), "model_0:1;");
    CHECK_CONTAINS(survey()[1].reason, "not active");
    CHECK_THROWS(Node(0, {"TERN_TRANSPORTS=verbs,udp", "TERN_DEVICES=model_0:2"}),
                 "model_0:2, but the port is not active");
}

TEST(a_roce_port_without_an_address_comes_last) {
    model::rebuild(Profile::roce);
    model::port(0, 1).speed = 128;
    CHECK_EQ(chosen(), "model_0:1;");
    for (model::GidSlot& slot : model::port(0, 1).gids)
        if (slot.gid.raw[0] != 0xfe) slot = {};
    CHECK_EQ(chosen(), "model_0:2;");
    CHECK_CONTAINS(survey()[0].reason, "only a link-local GID");
    model::port(0, 2).active = false;
    CHECK_EQ(chosen(), "model_0:1;");
}

TEST(iwarp_is_passed_over_with_a_reason) {
    model::rebuild(Profile::roce);
    first_host().adapters[0].iwarp = true;
    CHECK_THROWS(Node(0), "model_0:1: iWARP");
    first_host().adapter_count = 2;
    CHECK_EQ(chosen(), "model_1:1;");
}

TEST(a_host_without_a_device_offers_no_verbs) {
    model::rebuild(Profile::infiniband);
    first_host().adapter_count = 0;
    const Node node(0, {"TERN_TRANSPORTS=shm,verbs,udp"});
    CHECK(node.adapters.links.empty() && !node.address.offers(Transport::verbs));
    CHECK_THROWS(Node(0, {"TERN_TRANSPORTS=shm,verbs"}), "no verbs device");
}

TEST(the_gid_has_another_index_on_each_host) {
    model::rebuild(Profile::roce);
    Node a(0);
    Node b(3);
    CHECK(passes(a, b));
    CHECK_EQ(model::conditions().last_datagram_address.grh.sgid_index, 4);
    CHECK(passes(b, a));
    CHECK_EQ(model::conditions().last_datagram_address.grh.sgid_index, 7);
}

TEST(a_wrong_gid_index_lists_the_valid_ones) {
    model::rebuild(Profile::roce);
    CHECK_THROWS(Node(0, {"TERN_TRANSPORTS=verbs,udp", "TERN_VERBS_GID_INDEX=2"}),
                 "GID 3 = 198.18.0.1 (RoCE v1), GID 4 = 198.18.0.1 (RoCE v2)");
    Node old(0, {"TERN_VERBS_GID_INDEX=3"});
    Node usual(1);
    CHECK_THROWS(passes(old, usual), "same RoCE version");
}

TEST(partitions_are_matched_by_value) {
    for (const char* setting : {"TERN_VERBS_PKEY=auto", "TERN_VERBS_PKEY=0x8005", "TERN_VERBS_PKEY=5"}) {
        model::rebuild(Profile::infiniband);
        Node a(0, {setting});
        Node b(1, {setting});
        CHECK(passes(a, b) && passes(b, a));
    }
    CHECK_THROWS(Node(0, {"TERN_VERBS_PKEY=0x8009"}), "0x7fff (limited member), 0x8005 (full member)");
}

TEST(a_limited_member_talks_only_to_a_full_one) {
    model::rebuild(Profile::infiniband);
    model::port(2).partition_keys[0] = 0xffff;
    Node limited(0, {"TERN_VERBS_PKEY=0xffff"});
    Node also_limited(1, {"TERN_VERBS_PKEY=0x7fff"});
    Node full(2);
    Node elsewhere(3);
    CHECK(passes(limited, full) && passes(full, limited));
    CHECK_THROWS(passes(limited, also_limited), "both ports are limited members of partition 0x7fff");
    CHECK_THROWS(passes(limited, elsewhere), "its partition key is 0x8005 and this rank's is 0x7fff");
}

TEST(service_level_and_traffic_class_reach_the_wire) {
    model::rebuild(Profile::roce);
    Node a(0, {"TERN_VERBS_SERVICE_LEVEL=5", "TERN_VERBS_TRAFFIC_CLASS=106"});
    Node b(1);
    CHECK(passes(a, b));
    CHECK_EQ(model::conditions().last_datagram_address.sl, 5);
    CHECK_EQ(model::conditions().last_datagram_address.grh.traffic_class, 106);
    CHECK_THROWS(Node(2, {"TERN_VERBS_SERVICE_LEVEL=8"}), "RoCE has only 0 to 7");
}

TEST(pools_shrink_to_the_locked_memory_limit) {
    const std::size_t least = verbs::locked_memory_needed(settings_with({}));
    CHECK_LE(least, 64 * KiB);
    for (const Profile profile : profiles) {
        for (const std::size_t bytes : {least, 64 * KiB, 8 * MiB}) {
            model::rebuild(profile);
            Node roomy(1);
            const LockedLimit limit(bytes);
            Node a(0);
            const std::size_t mtu = roomy.link().route(a.link().contact()).mtu;
            CHECK(passes(a, roomy, mtu) && passes(roomy, a, mtu));
        }
    }
}

TEST(pools_shrink_when_the_program_has_used_up_the_limit) {
    model::rebuild(Profile::infiniband);
    first_host().locked_limit = 100 * KiB;
    Node a(0);
    Node b(1);
    CHECK_LT(a.link().traits().capacity, b.link().traits().capacity);
    CHECK(passes(a, b) && passes(b, a));
}

TEST(cap_ipc_lock_lifts_the_limit_outside_user_namespaces) {
    model::rebuild(Profile::infiniband);
    first_host().has_ipc_lock = true;
    const bool honoured = std::filesystem::read_symlink("/proc/self/ns/user") == "user:[4026531837]";
    const LockedLimit limit(64 * KiB);
    const Node capable(0);
    const Node plain(1);
    CHECK(!plain.adapters.mover);
    CHECK_EQ(capable.adapters.mover != nullptr, honoured);
    CHECK_EQ(capable.link().traits().capacity > plain.link().traits().capacity, honoured);
}

TEST(too_little_locked_memory_gives_the_limit_and_the_need) {
    model::rebuild(Profile::infiniband);
    const LockedLimit limit(16 * KiB);
    CHECK_THROWS(Node(0), "needs 32KiB of locked memory");
    CHECK_THROWS(Node(0), "(ulimit -l) is 16KiB");
    CHECK(Node(0, {"TERN_TRANSPORTS=verbs,udp"}).adapters.links.empty());
}
