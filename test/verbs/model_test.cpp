// The model is worth something only if it refuses what an adapter refuses.
#include "model/model.hpp"
#include "unit.hpp"

#include <poll.h>
#include <sys/mman.h>

#include <optional>
#include <vector>

namespace {

using model::Profile;

constexpr std::uint32_t queue_key = 7;
constexpr int to_init = IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY;

// One host with one queue pair of 4 sends and 4 receives, through the plain verbs.
struct End {
    explicit End(unsigned number, ibv_qp_type type = IBV_QPT_UD, int entries = 16) : host(number) {
        model::become(host);
        ibv_device** devices = ibv_get_device_list(nullptr);
        device = ibv_open_device(devices[0]);
        ibv_free_device_list(devices);
        domain = ibv_alloc_pd(device);
        channel = ibv_create_comp_channel(device);
        queue = ibv_create_cq(device, entries, nullptr, channel, 0);
        ibv_qp_init_attr request{nullptr, queue, queue, nullptr, {4, 4, 1, 1, 32}, type};
        pair = ibv_create_qp(domain, &request);
        region = enrol(IBV_ACCESS_LOCAL_WRITE);
    }
    End(const End&) = delete;
    ~End() {
        if (pair != nullptr) ibv_destroy_qp(pair);
        for (ibv_ah* handle : handles) ibv_destroy_ah(handle);
        for (ibv_mr* each : regions) ibv_dereg_mr(each);
        ibv_destroy_cq(queue);
        ibv_destroy_comp_channel(channel);
        ibv_dealloc_pd(domain);
        ibv_close_device(device);
    }

    ibv_mr* enrol(int access) {
        return regions.emplace_back((ibv_reg_mr)(domain, memory.data(), memory.size(), access));
    }
    int change(ibv_qp_attr attributes, int mask) const { return ibv_modify_qp(pair, &attributes, mask); }
    [[nodiscard]] std::uint16_t own_partition() const {
        return model::port(host).lid != 0 ? static_cast<std::uint16_t>(1 + host % 3) : 0;
    }

    void start(std::optional<std::uint16_t> partition = std::nullopt) const {
        CHECK_EQ(change({.qp_state = IBV_QPS_INIT,
                         .qkey = queue_key,
                         .pkey_index = partition.value_or(own_partition()),
                         .port_num = 1},
                        to_init),
                 0);
        CHECK_EQ(change({IBV_QPS_RTR}, IBV_QP_STATE), 0);
        CHECK_EQ(change({IBV_QPS_RTS}, IBV_QP_STATE | IBV_QP_SQ_PSN), 0);
    }

    void connect(const End& other, unsigned access, std::uint32_t first_packet = 0,
                 std::uint8_t reads = 1) const {
        CHECK_EQ(change({.qp_state = IBV_QPS_INIT,
                         .qp_access_flags = access,
                         .pkey_index = own_partition(),
                         .port_num = 1},
                        IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS),
                 0);
        CHECK_EQ(change({.qp_state = IBV_QPS_RTR,
                         .path_mtu = IBV_MTU_1024,
                         .dest_qp_num = other.pair->qp_num,
                         .ah_attr = other.address(),
                         .max_dest_rd_atomic = 1},
                        IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                            IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER),
                 0);
        CHECK_EQ(change({.qp_state = IBV_QPS_RTS, .sq_psn = first_packet, .max_rd_atomic = reads},
                        IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC | IBV_QP_RETRY_CNT |
                            IBV_QP_RNR_RETRY | IBV_QP_TIMEOUT),
                 0);
    }

    [[nodiscard]] ibv_ah_attr address() const {
        const model::Port& port = model::port(host);
        return {.grh = {.dgid = port.gids[0].gid, .hop_limit = 64},
                .dlid = port.lid,
                .is_global = port.lid == 0,
                .port_num = 1};
    }
    ibv_ah* handle_for(ibv_ah_attr address) {
        ibv_ah* handle = ibv_create_ah(domain, &address);
        if (handle != nullptr) handles.push_back(handle);
        return handle;
    }
    [[nodiscard]] ibv_sge piece(std::uint32_t length) const {
        return {reinterpret_cast<std::uintptr_t>(memory.data()), length, region->lkey};
    }

    int expect(std::uint32_t room = 100) const {
        ibv_sge segment = piece(room);
        ibv_recv_wr request{0, nullptr, &segment, 1};
        ibv_recv_wr* refused = nullptr;
        return ibv_post_recv(pair, &request, &refused);
    }
    int post(ibv_send_wr request, ibv_sge segment) const {
        request.sg_list = &segment;
        request.num_sge = 1;
        ibv_send_wr* refused = nullptr;
        return ibv_post_send(pair, &request, &refused);
    }
    int send(const End& to, unsigned flags = 0, std::uint32_t length = 8,
             std::optional<ibv_ah_attr> way = std::nullopt, std::uint32_t key = queue_key) {
        ibv_send_wr request{.opcode = IBV_WR_SEND, .send_flags = flags};
        request.wr.ud = {handle_for(way.value_or(to.address())), to.pair->qp_num, key};
        return post(request, piece(length));
    }
    ibv_wc_status reach(ibv_wr_opcode operation, const ibv_mr& target, std::size_t offset = 0) const {
        ibv_send_wr request{.opcode = operation, .send_flags = IBV_SEND_SIGNALED};
        request.wr.rdma = {reinterpret_cast<std::uintptr_t>(target.addr) + offset, target.rkey};
        CHECK_EQ(post(request, piece(8)), 0);
        return poll().value().status;
    }
    [[nodiscard]] std::optional<ibv_wc> poll() const {
        ibv_wc completion{};
        return ibv_poll_cq(queue, 1, &completion) == 1 ? std::optional(completion) : std::nullopt;
    }

    unsigned host;
    std::vector<char> memory = std::vector<char>(8192);
    std::vector<ibv_mr*> regions;
    std::vector<ibv_ah*> handles;
    ibv_context* device;
    ibv_pd* domain;
    ibv_comp_channel* channel;
    ibv_cq* queue;
    ibv_qp* pair;
    ibv_mr* region;
};

struct Tolerant {
    explicit Tolerant(Profile profile) {
        model::rebuild(profile);
        model::conditions().tolerant = true;
    }
};

struct Datagrams : Tolerant {
    explicit Datagrams(Profile profile = Profile::infiniband) : Tolerant(profile) {
        a.start();
        b.start();
    }
    End a{0};
    End b{1};
};

std::string_view complaint() { return model::conditions().last_violation.data(); }

bool readable(int descriptor) {
    pollfd wanted{descriptor, POLLIN};
    return ::poll(&wanted, 1, 0) == 1;
}

} // namespace

TEST(model_delivers_behind_room_for_a_route_header) {
    Datagrams ends;
    ends.a.memory[0] = 'x';
    ends.b.expect();
    CHECK_EQ(ends.a.send(ends.b), 0);
    const ibv_wc arrival = ends.b.poll().value();
    CHECK_EQ(arrival.byte_len, 48);
    CHECK_EQ(arrival.wc_flags & IBV_WC_GRH, 0);
    CHECK_EQ(ends.b.memory[40], 'x');
    CHECK_EQ(model::conditions().violations, 0);
}

TEST(model_enforces_states_and_masks) {
    const Tolerant fabric(Profile::infiniband);
    End a(0);
    CHECK_EQ(a.expect(), EINVAL);
    CHECK_EQ(a.change({IBV_QPS_RTR}, IBV_QP_STATE), EINVAL);
    const ibv_qp_attr init{.qp_state = IBV_QPS_INIT, .port_num = 1};
    CHECK_EQ(a.change(init, to_init & ~IBV_QP_QKEY), EINVAL);
    CHECK_EQ(a.change(init, to_init | IBV_QP_ACCESS_FLAGS), EINVAL);
    CHECK_EQ(a.change({.qp_state = IBV_QPS_INIT, .port_num = 0}, to_init), EINVAL);
    CHECK_EQ(a.change({.qp_state = IBV_QPS_INIT, .qkey = 1U << 31, .port_num = 1}, to_init), EINVAL);
    CHECK_EQ(a.change(init, to_init), 0);
    CHECK_EQ(a.send(a), EINVAL);
    CHECK_EQ(a.change({IBV_QPS_ERR}, IBV_QP_STATE), 0);
    CHECK_EQ(a.change(init, to_init), EINVAL);
}

TEST(model_frees_send_slots_only_for_a_polled_completion) {
    Datagrams ends;
    for (const unsigned flags : {0U, 0U, unsigned{IBV_SEND_SIGNALED}, 0U})
        CHECK_EQ(ends.a.send(ends.b, flags), 0);
    CHECK_EQ(ends.a.send(ends.b), ENOMEM);
    CHECK(ends.a.poll().has_value());
    for (int i = 0; i < 3; ++i) CHECK_EQ(ends.a.send(ends.b), 0);
    CHECK_EQ(ends.a.send(ends.b), ENOMEM);
}

TEST(model_bounds_receives_and_completions) {
    const Tolerant fabric(Profile::infiniband);
    End a(0, IBV_QPT_UD, 2);
    a.start();
    for (int i = 0; i < 4; ++i) CHECK_EQ(a.expect(), 0);
    CHECK_EQ(a.expect(), ENOMEM);
    a.change({IBV_QPS_ERR}, IBV_QP_STATE);
    CHECK_CONTAINS(complaint(), "overrun");
    ibv_async_event event{};
    CHECK_EQ(ibv_get_async_event(a.device, &event), 0);
    CHECK_EQ(event.event_type, IBV_EVENT_CQ_ERR);
}

TEST(model_enforces_inline_and_mtu_limits) {
    Datagrams ends;
    CHECK_EQ(ends.a.send(ends.b, IBV_SEND_INLINE, 33), ENOMEM);
    CHECK_EQ(ends.a.send(ends.b, 0, 0), EINVAL);
    CHECK_EQ(ends.a.send(ends.b, 0, 4097), 0);
    CHECK_EQ(ends.a.poll().value().status, IBV_WC_LOC_LEN_ERR);
    CHECK_EQ(ends.a.send(ends.b), 0);
    CHECK_EQ(ends.a.poll().value().status, IBV_WC_WR_FLUSH_ERR);

    // Its receives go on, and one that is too short fails.
    ends.a.expect(47);
    ends.b.send(ends.a);
    CHECK_EQ(ends.a.poll().value().status, IBV_WC_LOC_LEN_ERR);
}

TEST(model_drops_what_a_fabric_drops) {
    Datagrams ends;
    const auto arrives = [&](const ibv_ah_attr& way, std::uint32_t key = queue_key) {
        CHECK_EQ(ends.a.send(ends.b, IBV_SEND_SIGNALED, 8, way, key), 0);
        CHECK_EQ(ends.a.poll().value().status, IBV_WC_SUCCESS);
        return ends.b.poll().has_value();
    };
    ibv_ah_attr way = ends.b.address();
    CHECK(!arrives(way)); // no receive is posted
    for (int i = 0; i < 4; ++i) ends.b.expect();
    CHECK(!arrives(way, queue_key + 1));
    ++way.dlid;
    CHECK(arrives(way)); // within its LMC
    ++way.dlid;
    CHECK(!arrives(way));

    way = ends.b.address();
    model::port(1).needs_route_header = true;
    CHECK(!arrives(way));
    way.is_global = 1;
    CHECK(arrives(way));
    model::port(1).partition_keys[2] = 0x8006;
    CHECK(!arrives(way));
    model::port(1).partition_keys[2] = 0x0005;
    CHECK(arrives(way));
    model::port(0).partition_keys[1] = 0x0005;
    CHECK(!arrives(way)); // both are limited members
}

TEST(model_checks_addresses) {
    Datagrams ends(Profile::roce);
    CHECK(ends.a.handle_for({.dlid = 6, .port_num = 1}) == nullptr);
    CHECK_CONTAINS(complaint(), "global route header");
    CHECK(ends.a.handle_for({.grh = {.sgid_index = 2}, .is_global = 1, .port_num = 1}) == nullptr);
    CHECK(ends.a.handle_for({.src_path_bits = 1, .is_global = 1, .port_num = 1}) == nullptr);
    CHECK(ends.a.handle_for({.sl = 8, .is_global = 1, .port_num = 1}) == nullptr);

    ends.b.expect();
    ibv_ah_attr way{.grh = {.dgid = model::ipv4_gid(0, 2), .sgid_index = 4}, .is_global = 1, .port_num = 1};
    ends.a.send(ends.b, 0, 8, way);
    CHECK(!ends.b.poll());
    way.grh.hop_limit = 64;
    ends.a.send(ends.b, 0, 8, way);
    CHECK(ends.b.poll().has_value());
}

TEST(model_notices_things_released_or_changed_too_soon) {
    Datagrams ends;
    ends.a.send(ends.b, IBV_SEND_SIGNALED);
    CHECK_EQ(ibv_destroy_ah(ends.a.handles[0]), EBUSY);
    CHECK_EQ(ibv_dereg_mr(ends.a.region), EBUSY);
    CHECK_EQ(ibv_destroy_cq(ends.a.queue), EBUSY);
    CHECK_EQ(ibv_dealloc_pd(ends.a.domain), EBUSY);
    ends.a.memory[0] = 'y';
    CHECK(ends.a.poll().has_value());
    CHECK_CONTAINS(complaint(), "changed before its send completed");
}

TEST(model_enforces_the_terms_of_a_read) {
    constexpr unsigned readable = IBV_ACCESS_REMOTE_READ;
    const auto outcome = [](unsigned pair_access, int region_access, int own_access, std::uint8_t reads) {
        const Tolerant fabric(Profile::infiniband);
        End a(0, IBV_QPT_RC);
        End b(1, IBV_QPT_RC);
        a.connect(b, 0, 0, reads);
        b.connect(a, pair_access);
        a.region = a.enrol(own_access);
        b.memory[7] = 'x';
        const ibv_wc_status status = a.reach(IBV_WR_RDMA_READ, *b.enrol(region_access));
        CHECK_EQ(a.memory[7] == 'x', status == IBV_WC_SUCCESS);
        return status;
    };
    CHECK_EQ(outcome(readable, readable, IBV_ACCESS_LOCAL_WRITE, 1), IBV_WC_SUCCESS);
    CHECK_EQ(outcome(0, readable, IBV_ACCESS_LOCAL_WRITE, 1), IBV_WC_REM_ACCESS_ERR);
    CHECK_EQ(outcome(readable, 0, IBV_ACCESS_LOCAL_WRITE, 1), IBV_WC_REM_ACCESS_ERR);
    CHECK_EQ(outcome(readable, readable, 0, 1), IBV_WC_LOC_PROT_ERR);
    CHECK_EQ(outcome(readable, readable, IBV_ACCESS_LOCAL_WRITE, 2), IBV_WC_REM_INV_REQ_ERR);
}

TEST(model_enforces_keys_and_rights) {
    constexpr unsigned writable = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE;
    const auto outcome = [](unsigned pair_access, int region_access, std::size_t offset,
                            std::uint32_t first_packet) {
        const Tolerant fabric(Profile::infiniband);
        End a(0, IBV_QPT_RC);
        End b(1, IBV_QPT_RC);
        a.connect(b, 0, first_packet);
        b.connect(a, pair_access);
        return a.reach(IBV_WR_RDMA_WRITE, *b.enrol(region_access), offset);
    };
    CHECK_EQ(outcome(writable, writable, 8184, 0), IBV_WC_SUCCESS);
    CHECK_EQ(outcome(writable, writable, 8185, 0), IBV_WC_REM_ACCESS_ERR);
    CHECK_EQ(outcome(0, writable, 0, 0), IBV_WC_REM_ACCESS_ERR);
    CHECK_EQ(outcome(writable, IBV_ACCESS_LOCAL_WRITE, 0, 0), IBV_WC_REM_ACCESS_ERR);
    CHECK_EQ(outcome(writable, writable, 0, 1), IBV_WC_RETRY_EXC_ERR);

    Datagrams ends;
    ends.b.region = ends.b.enrol(0);
    ends.b.expect();
    ends.a.send(ends.b);
    CHECK_EQ(ends.b.poll().value().status, IBV_WC_LOC_PROT_ERR);
}

TEST(model_limits_registration) {
    Datagrams ends;
    const auto error_of = [&](void* start, std::size_t length, int access) {
        ibv_mr* region = (ibv_reg_mr)(ends.a.domain, start, length, access);
        return region == nullptr ? errno : ibv_dereg_mr(region);
    };
    constexpr std::size_t size = 1 << 20;
    void* pages = ::mmap(nullptr, size, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK_EQ(error_of(pages, size, 0), 0);
    CHECK_EQ(error_of(pages, size, IBV_ACCESS_LOCAL_WRITE), EFAULT);
    CHECK_EQ(error_of(pages, size, IBV_ACCESS_REMOTE_WRITE), EINVAL);
    CHECK_EQ(error_of(pages, 0, 0), EINVAL);
    model::conditions().hosts[0].locked_limit = size; // which the queues count against too
    CHECK_EQ(error_of(pages, size, 0), ENOMEM);
    model::conditions().hosts[0].locked_limit = 0;
    CHECK_EQ(error_of(pages, 1, 0), EPERM);
    ::munmap(pages, size);
}

TEST(model_without_connections_wants_every_send_signalled) {
    Datagrams ends(Profile::datagram);
    CHECK_EQ(ends.a.send(ends.b), EINVAL);
    CHECK_EQ(ends.a.send(ends.b, IBV_SEND_SIGNALED), 0);
    CHECK(End(2, IBV_QPT_RC).pair == nullptr);
}

TEST(model_wakes_only_an_armed_channel) {
    Datagrams ends;
    ends.b.expect();
    ends.b.expect();
    ends.a.send(ends.b);
    ibv_req_notify_cq(ends.b.queue, 0);
    CHECK(!readable(ends.b.channel->fd));
    ends.a.send(ends.b);
    CHECK(readable(ends.b.channel->fd));
}
