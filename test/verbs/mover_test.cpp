// Zero-copy rendezvous, between movers whose records the test carries.
#include "node.hpp"
#include "verbs/bulk_wire.hpp"

#include <sys/mman.h>

using namespace tern;
using namespace tern::test;
using model::conditions;

namespace {

constexpr const char* by_rc = "TERN_BULK=rc";
constexpr const char* by_ud = "TERN_BULK=ud-zcopy";
constexpr const char* both_ports = "TERN_DEVICES=model_0:1,model_0:2";

// One rendezvous, into a buffer at an odd address between guards.
class Transfer {
public:
    Transfer(Node& from, Node& to, std::size_t size) : Transfer(from, to, patterned(size, ++made), {}, {}) {}
    Transfer(Node& from, Node& to, Bytes source, MutableBytes target = {})
        : Transfer(from, to, {}, source, target) {}

    [[nodiscard]] bool over() const { return !taken_ || to_.moved.contains(handle_); }

    // How many bytes were moved, all of which are right.
    std::size_t finish() {
        eventually([&] {
            Node::poll_all();
            return over();
        });
        Node::poll_all(); // the last loan comes back
        const std::size_t moved = taken_ ? to_.moved[handle_] : 0;
        CHECK(std::ranges::equal(target_.first(moved), source_.first(moved)));
        CHECK(std::ranges::all_of(Bytes(room_).first(guard), untouched));
        CHECK(std::ranges::all_of(Bytes(room_).last(guard), untouched));
        return moved;
    }
    void completes() { CHECK_EQ(finish(), source_.size()); }

private:
    static constexpr std::size_t guard = 4099;
    static bool untouched(std::byte byte) { return byte == std::byte{0xee}; }

    Transfer(Node& from, Node& to, std::vector<std::byte> own, Bytes source, MutableBytes target)
        : to_(to), handle_{++made}, own_(std::move(own)), source_(own_.empty() ? source : own_),
          room_(source_.size() + 2 * guard, std::byte{0xee}),
          target_(target.empty() ? MutableBytes(room_).subspan(guard, source_.size()) : target) {
        from.sends[handle_] = source_;
        taken_ = to.mover().fetch(from.id, {handle_, handle_, 0, target_});
    }

    static inline std::uint32_t made = 0;
    Node& to_;
    Handle handle_;
    std::vector<std::byte> own_;
    Bytes source_;
    std::vector<std::byte> room_;
    MutableBytes target_;
    bool taken_;
};

struct Fresh {
    explicit Fresh(Profile profile) { model::rebuild(profile); }
    const LockedLimit limit{8 * MiB};
};

struct Two : Fresh {
    explicit Two(const Options& options, Profile profile = Profile::infiniband)
        : Fresh(profile), a(0, options), b(1, options) {}
    Transfer start(std::size_t size) { return {a, b, size}; }
    [[nodiscard]] const Stats& stats() const { return b.context.stats; }

    Node a;
    Node b;
};

void poll_until_bytes_flow() {
    eventually([] {
        Node::poll_all();
        return model::port(1).bytes_received != 0;
    });
}

} // namespace

TEST(every_size_moves_by_every_method) {
    for (const Profile profile : profiles) {
        for (const char* method : {"TERN_BULK=auto", by_ud}) {
            Two two({method, "TERN_RNDV_NET=0"}, profile);
            std::size_t total = 0;
            for (const std::size_t size :
                 {std::size_t{1}, KiB - 1, KiB, 4 * KiB + 1, 256 * KiB + 1, MiB, 9 * MiB + 77}) {
                two.start(size).completes();
                total += size;
            }
            const bool connected = method != by_ud && profile != Profile::datagram;
            CHECK_EQ(connected ? two.stats().rc_bytes_received : two.stats().ud_zcopy_bytes_received, total);
            CHECK_EQ(conditions().remote_keys, 0);
        }
    }
}

TEST(the_ends_use_a_method_that_both_have) {
    const Fresh fabric(Profile::infiniband);
    Node any(0);
    Node only_ud(1, {by_ud});
    Node only_rc(2, {by_rc});
    Node neither(3, {"TERN_BULK=copy"});
    Transfer(only_ud, any, MiB).completes();
    Transfer(only_rc, any, 2 * MiB).completes();
    CHECK_EQ(any.context.stats.ud_zcopy_bytes_received, MiB);
    CHECK_EQ(any.context.stats.rc_bytes_received, 2 * MiB);
    CHECK_EQ(Transfer(only_ud, only_rc, MiB).finish(), 0);
    CHECK_EQ(Transfer(neither, any, MiB).finish(), 0);
    CHECK_EQ(Transfer(only_rc, any, 8).finish(), 0);
}

TEST(there_is_no_zero_copy_where_it_cannot_work) {
    const Fresh fabric(Profile::datagram);
    CHECK(!Node(0, {by_rc}).adapters.mover);
    CHECK(!Node(0, {"TERN_PACE=1GB/s"}).adapters.mover);
    const LockedLimit limit(64 * KiB);
    CHECK(!Node(0).adapters.mover);
}

TEST(each_end_registers_once_for_each_window) {
    Two two({by_rc});
    const std::uint64_t before = conditions().registrations;
    two.start(16 * MiB).completes();
    CHECK_EQ(conditions().registrations - before, 2 * 16);
}

TEST(a_lone_window_is_written_and_about_half_of_a_stream_is_read) {
    Two two({by_rc});
    two.start(MiB).completes();
    CHECK_EQ(two.stats().rc_bytes_read, 0);
    two.start(16 * MiB).completes();
    CHECK_GE(two.stats().rc_bytes_read, 6 * MiB);
    CHECK_LE(two.stats().rc_bytes_read, 10 * MiB);
    CHECK_EQ(conditions().remote_keys, 0);
}

TEST(a_finished_read_wakes_a_sleeper) {
    Two two({by_rc});
    two.start(MiB).completes();
    Transfer transfer = two.start(2 * MiB);
    two.b.mover().arm(Clock::now());
    two.a.poll();
    CHECK(!would_wake(two.b.mover()));
    two.b.poll();
    CHECK(would_wake(two.b.mover()));
    transfer.completes();
}

TEST(a_loan_dies_with_its_send_or_its_peer) {
    for (const bool lost : {false, true}) {
        Two two({by_rc});
        two.start(MiB).completes();
        const Transfer transfer = two.start(2 * MiB);
        const std::uint64_t keys = conditions().remote_keys;
        two.a.poll();
        CHECK_EQ(conditions().remote_keys, keys + 1);
        lost ? two.a.mover().forget(two.b.id) : two.a.mover().end_send(two.b.id, two.a.sends.rbegin()->first);
        CHECK_EQ(conditions().remote_keys, keys);
        two.b.poll();
        CHECK_EQ(two.stats().rc_bytes_read, 0);
    }
}

// A host that stalls outlasts the adapter's retries, and looks just the same.
TEST(a_brief_outage_of_the_only_rail_costs_a_connection_and_no_copy) {
    Two two({by_rc});
    for (std::uint64_t outages = 1; outages < 5; ++outages) {
        two.start(MiB).completes();
        Transfer transfer = two.start(4 * MiB);
        model::port(1).unplugged = true;
        two.a.poll();
        two.a.poll();
        two.b.poll();
        model::port(1).unplugged = false;
        transfer.completes();
        CHECK_EQ(two.stats().rc_connections, 1 + outages);
    }
}

TEST(a_registered_buffer_is_not_registered_again) {
    for (const char* method : {by_rc, by_ud}) {
        Two two({method, "TERN_RNDV_WINDOW=256K"});
        two.start(2 * MiB).completes();
        std::vector<std::byte> source = patterned(2 * MiB, 1);
        std::vector<std::byte> target(source.size());
        two.a.mover().register_memory(source);
        two.b.mover().register_memory(target);
        const std::uint64_t before = conditions().registrations;
        Transfer(two.a, two.b, source, target).completes();
        Transfer(two.a, two.b, Bytes(source).last(MiB), MutableBytes(target).subspan(5, MiB)).completes();
        CHECK_EQ(conditions().registrations, before);
        two.a.mover().release_memory(source.data());
        two.b.mover().release_memory(target.data());
        CHECK_EQ(conditions().remote_keys, 0);
    }
}

TEST(read_only_memory_can_be_sent) {
    Two two({by_rc});
    void* pages = ::mmap(nullptr, MiB, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    const MutableBytes source(static_cast<std::byte*>(pages), MiB);
    Transfer(two.a, two.b, source).completes();
    two.a.mover().register_memory(source);
    const std::uint64_t before = two.a.context.stats.memory_registrations;
    Transfer(two.a, two.b, source).completes();
    CHECK_EQ(two.a.context.stats.memory_registrations, before);
    two.a.mover().release_memory(source.data());
    ::munmap(pages, MiB);
}

TEST(a_failed_registration_falls_back_to_copying) {
    for (const char* method : {by_rc, by_ud}) {
        for (const unsigned host : {0U, 1U}) {
            Two two({method});
            Transfer transfer = two.start(12 * MiB);
            poll_until_bytes_flow();
            conditions().hosts.at(host).locked_limit = 0;
            const std::size_t moved = transfer.finish();
            CHECK(moved > 0 && moved < 12 * MiB);
            CHECK_EQ(two.stats().zero_copy_fallbacks, 1);
            conditions().hosts.at(host).locked_limit = SIZE_MAX;
            eventually([&] { return two.start(MiB).finish() == MiB; });
        }
    }
}

TEST(windows_wait_for_locked_memory_that_others_will_free) {
    Two two({by_rc});
    conditions().hosts[0].locked_limit = 4400 * KiB; // its pools, and one window
    two.start(6 * MiB).completes();
}

TEST(a_stopped_receiver_with_a_loan_holds_up_no_other) {
    Two two({by_rc});
    Node third(2, {by_rc});
    two.start(MiB).completes();
    Transfer(two.a, third, MiB).completes();
    Transfer stopped = two.start(2 * MiB);
    two.a.poll();
    conditions().hosts[0].locked_limit = 0;
    const Transfer other(two.a, third, MiB);
    for (Node* node : {&two.a, &third}) node->poll();
    CHECK(other.over());
    CHECK_EQ(third.context.stats.zero_copy_fallbacks, 1);
    stopped.completes();
}

TEST(transfers_both_ways_fit_the_usual_limit) {
    for (const char* method : {by_rc, by_ud}) {
        Two two({method});
        std::deque<Transfer> transfers;
        for (int i = 0; i < 4; ++i) {
            transfers.emplace_back(two.a, two.b, 3 * MiB);
            transfers.emplace_back(two.b, two.a, 3 * MiB);
        }
        for (Transfer& transfer : transfers) transfer.completes();
    }
}

TEST(queue_pairs_are_few_and_recycled) {
    const Fresh fabric(Profile::infiniband);
    std::deque<Node> nodes;
    for (unsigned host = 0; host < 6; ++host)
        nodes.emplace_back(host, Options{by_rc, "TERN_VERBS_QUEUE_PAIRS=2"});
    for (int round = 0; round < 2; ++round)
        for (Node& from : nodes)
            for (Node& to : nodes)
                if (&from != &to) eventually([&] { return Transfer(from, to, 64 * KiB).finish() != 0; });
    CHECK_EQ(conditions().connected_pairs_made, 6 * 2 * 2);
}

TEST(an_empty_pool_falls_back_to_copying) {
    for (const char* method : {by_rc, by_ud}) {
        Two two({method, "TERN_VERBS_QUEUE_PAIRS=1"});
        Node third(2, {method});
        Transfer first = two.start(MiB);
        CHECK_EQ(Transfer(third, two.b, MiB).finish(), 0);
        first.completes();
    }
}

TEST(messages_are_cut_at_the_smaller_limit_of_the_two_ports) {
    const Fresh fabric(Profile::roce);
    conditions().hosts[0].adapters[0].longest_message = 100 * KiB;
    model::port(1).mtu = IBV_MTU_4096;
    for (const char* method : {by_rc, by_ud}) {
        Node a(0, {method});
        Node b(1, {method});
        Transfer(a, b, 3 * MiB).completes();
        Transfer(b, a, 3 * MiB).completes();
    }
}

TEST(only_lost_datagrams_are_sent_again) {
    for (const Profile profile : profiles) {
        Two two({by_ud}, profile);
        conditions().loss_percent = conditions().repeat_percent = conditions().swap_percent = 5;
        std::size_t chunks = 0;
        for (const std::size_t size : {64 * KiB + 1, MiB - 1, 3 * MiB + 5}) {
            two.start(size).completes();
            chunks += verbs::chunks_in(size, two.b.link().traits().mtu);
        }
        CHECK_GT(two.stats().ud_zcopy_packets_repeated, 0);
        CHECK_LT(conditions().datagrams, chunks + chunks / 8);
    }
}

TEST(swapped_datagrams_are_put_right_without_a_resend) {
    Two two({by_ud, "TERN_RNDV_NET=0"});
    conditions().swap_percent = 50;
    for (std::size_t size = 4 * KiB + 1; size < 100 * KiB; size += 3001) two.start(size).completes();
    CHECK_EQ(two.stats().ud_zcopy_packets_repeated, 0);
}

TEST(a_silent_narrow_switch_ends_in_copying_unless_the_path_is_asked_for) {
    for (const char* method : {by_rc, by_ud}) {
        for (const char* paths : {"TERN_VERBS_PATHS=never", "TERN_VERBS_PATHS=always"}) {
            Two two({method, paths});
            conditions().switch_mtu = IBV_MTU_1024;
            if (two.a.context.settings.verbs_paths == PathQuery::never)
                CHECK_EQ(two.start(MiB).finish(), 0);
            else
                eventually([&] { return two.start(MiB).finish() == MiB; });
        }
    }
}

TEST(a_connection_takes_its_timeout_from_the_path_and_migrates) {
    for (const bool from_record : {false, true}) {
        Two two({by_rc, from_record ? "TERN_VERBS_PATHS=always" : "TERN_VERBS_PATHS=never"});
        eventually([&] { return two.start(MiB).finish() == MiB; });
        CHECK_EQ(conditions().last_connection.timeout, from_record ? model::path_lifetime + 2 : 14);
        conditions().unrouted_lid = static_cast<std::uint16_t>(model::port(1).lid + (from_record ? 1 : 0));
        two.start(MiB).completes();
        CHECK_EQ(conditions().migrations, 1);
        CHECK_EQ(two.stats().rc_connections, 1);
    }
}

TEST(a_single_path_record_leaves_the_other_lids_as_the_alternate) {
    Two two({by_rc, "TERN_VERBS_PATHS=always"});
    conditions().single_records = true;
    eventually([&] { return two.start(MiB).finish() == MiB; });
    conditions().unrouted_lid = static_cast<std::uint16_t>(model::port(1).lid + 1);
    two.start(MiB).completes();
    CHECK_EQ(conditions().migrations, 1);
}

TEST(a_message_stripes_over_the_rails) {
    for (const char* method : {by_rc, by_ud}) {
        Two two({method, both_ports});
        two.start(MiB).completes(); // connects
        model::port(1, 1).bytes_received = model::port(1, 2).bytes_received = 0;
        two.start(MiB).completes();
        CHECK_EQ(model::port(1, 1).bytes_received, MiB / 2);
        CHECK_EQ(model::port(1, 2).bytes_received, MiB / 2);
    }
}

TEST(with_several_rails_a_write_is_in_memory_before_its_reply) {
    Two two({by_rc, both_ports});
    conditions().writes_linger = true;
    for (const std::size_t size : {64 * KiB, MiB + 1, 9 * MiB}) two.start(size).completes();
}

TEST(with_several_rails_a_connection_gives_up_sooner) {
    Two two({by_rc, both_ports, "TERN_VERBS_PATHS=always"});
    eventually([&] { return two.start(MiB).finish() == MiB; });
    CHECK_EQ(conditions().last_connection.timeout, 16);
}

TEST(a_rail_that_only_one_end_has_is_left_alone) {
    const Fresh fabric(Profile::infiniband);
    for (const char* method : {by_rc, by_ud}) {
        Node one(0, {method});
        Node two(1, {method, both_ports});
        Transfer(one, two, 4 * MiB).completes();
        Transfer(two, one, 4 * MiB).completes();
    }
}

TEST(a_rail_that_is_cut_loses_nothing_and_comes_back) {
    for (const char* method : {by_rc, by_ud}) {
        for (const bool silently : {false, true}) {
            Two two({method, both_ports}, Profile::roce);
            if (!silently) model::port(1).goes_down_at = 2 * MiB + 5;
            Transfer transfer = two.start(12 * MiB);
            poll_until_bytes_flow();
            model::port(1).unplugged = silently;
            transfer.completes();
            CHECK_GT(model::port(1, 2).bytes_received, 8 * MiB);

            model::port(1).unplugged = false;
            model::set_active(1, 1, true);
            model::port(1).bytes_received = 0;
            eventually([&] {
                two.start(MiB).completes();
                return model::port(1).bytes_received != 0;
            });
        }
    }
}

TEST(windows_posted_on_an_adapter_that_dies_move_to_another) {
    for (const char* method : {by_rc, by_ud}) {
        const Fresh fabric(Profile::infiniband);
        conditions().hosts[0].adapter_count = conditions().hosts[1].adapter_count = 2;
        Node a(0, {method, "TERN_DEVICES=model_0:1,model_1:1"});
        Node b(1, {method, "TERN_DEVICES=model_0:1,model_1:1"});
        conditions().hosts[0].adapters[0].hung = true;
        Transfer transfer(a, b, MiB);
        poll_until_bytes_flow();
        model::raise(0, 1, IBV_EVENT_DEVICE_FATAL);
        transfer.completes();
    }
}

// As behind a link that is paused for good: the port stays up, and no retries run out.
TEST(work_that_an_adapter_never_completes_moves_to_another) {
    for (const auto& [method, host] : {std::pair{by_rc, 0U}, {by_ud, 0U}, {by_rc, 1U}}) {
        const Fresh fabric(Profile::infiniband);
        conditions().hosts[0].adapter_count = conditions().hosts[1].adapter_count = 2;
        const Options options{method, "TERN_DEVICES=model_0:1,model_1:1", "TERN_RNDV_WINDOW=256KiB"};
        Node a(0, options);
        Node b(1, options);
        conditions().hosts[host].adapters[0].hung = true;
        Transfer transfer(a, b, 4 * MiB);
        BulkMover& stuck = (host == 0 ? a : b).mover();
        Time deadline = never;
        eventually([&] {
            Node::poll_all();
            return (deadline = stuck.arm(Clock::now())) != never;
        });
        CHECK(!transfer.over());
        stuck.poll(deadline);
        transfer.completes();
        // The model moves the bytes all the same, so what was given up arrives twice.
        const auto received = [&](unsigned adapter) {
            return conditions().hosts[1].adapters[adapter].ports[0].bytes_received;
        };
        CHECK_GE(received(0) + received(1), 4 * MiB + 256 * KiB);

        const std::uint64_t before = received(0);
        Transfer(a, b, 4 * MiB).completes();
        CHECK_EQ(received(0), before);
    }
}

TEST(failed_queue_pairs_are_replaced) {
    for (const char* method : {by_rc, by_ud}) {
        for (const unsigned host : {0U, 1U}) {
            Two two({method});
            Transfer transfer = two.start(6 * MiB);
            poll_until_bytes_flow();
            model::fail_queue_pairs(host, method == by_rc ? IBV_QPT_RC : IBV_QPT_UD);
            transfer.finish();
            eventually([&] { return two.start(MiB).finish() == MiB; });
        }
    }
}

TEST(a_forgotten_peer_can_no_longer_write) {
    for (const char* method : {by_rc, by_ud}) {
        Two two({method});
        two.start(MiB).completes();
        const std::vector<std::byte> source = patterned(MiB, 1);
        std::vector<std::byte> target(MiB);
        const Transfer transfer(two.a, two.b, source, target);
        two.b.mover().forget(two.a.id);
        CHECK_EQ(conditions().remote_keys, 0);
        two.a.poll();
        CHECK_EQ(std::ranges::count(target, std::byte{0}), MiB);
        two.b.inbox.clear();
        two.a.mover().forget(two.b.id);
        two.b.poll();
        CHECK(!transfer.over());
    }
}

TEST(malformed_records_are_refused) {
    using namespace verbs;
    Two two({});
    const std::vector<std::byte> source(MiB);
    two.a.sends[Handle{1}] = source;
    const auto accepts = [&](Step step, Bytes payload) {
        return two.a.mover().receive(
            two.b.id, RecordHeader::make(RecordKind::bulk, payload.size(), static_cast<std::uint32_t>(step)),
            payload);
    };
    for (const Step step : {Step::connect, Step::connected, Step::request, Step::reply, Step::lent, Step{9}})
        CHECK(!accepts(step, {}));
    CHECK(!accepts(Step::connected, bytes_of(Handshake{})));
    CHECK(!accepts(Step::reply, bytes_of(Reply{})));
    CHECK(!accepts(Step::lent, bytes_of(Loan{})));
    CHECK(!accepts(Step::request, bytes_of(Request{.length = 1, .send = Handle{2}})));
    CHECK(!accepts(Step::request, bytes_of(Request{.offset = MiB, .length = 1, .send = Handle{1}})));
    CHECK(!accepts(Step::request, bytes_of(Request{.offset = UINT64_MAX, .length = 2, .send = Handle{1}})));

    ScatterRequest scattered{{.length = 8 * KiB, .send = Handle{1}}, {two.b.address.verbs, 4 * KiB}};
    CHECK(!accepts(Step::request, bytes_of(scattered)));
    scattered.scatter.wanted.add(2);
    CHECK(!accepts(Step::request, bytes_of(scattered)));
    scattered.scatter.chunk_size = 1;
    CHECK(!accepts(Step::request, bytes_of(scattered)));

    // These are well formed, and are turned down.
    CHECK(accepts(Step::connect, bytes_of(Handshake{})));
    CHECK(accepts(Step::connect, bytes_of(Handshake{.rail = 7})));
    CHECK(accepts(Step::request, bytes_of(Request{.length = 1, .send = Handle{1}, .rail = 7})));
    CHECK_EQ(two.b.inbox.size(), 3);
    CHECK_EQ(conditions().doorbells, 0);
}
