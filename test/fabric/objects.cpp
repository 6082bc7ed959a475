// Discovery, and the objects around an endpoint.
#include "fabric/node.hpp"

#include <rdma/fi_rma.h>

#include <cstring>

using namespace fabric_test;

TEST(the_offer_asks_nothing_of_the_program) {
    const Owned<fi_info> offer = offer_for(*hints_for(0));
    CHECK(offer != nullptr);
    CHECK(offer->next == nullptr);
    CHECK_EQ(offer->caps, every_capability | FI_SEND | FI_RECV | FI_LOCAL_COMM | FI_REMOTE_COMM);
    CHECK_EQ(offer->mode, 0);
    CHECK_EQ(offer->src_addrlen, sizeof(Address));
    CHECK_EQ(offer->domain_attr->mr_mode, 0);
    CHECK_EQ(offer->domain_attr->threading, FI_THREAD_SAFE);
    CHECK_EQ(offer->ep_attr->type, FI_EP_RDM);
    CHECK_EQ(offer->ep_attr->mem_tag_format >> 61, 1);
}

TEST(the_offer_follows_the_hints) {
    const Owned<fi_info> hints = hints_for(FI_TAGGED | FI_RECV);
    hints->domain_attr->threading = FI_THREAD_DOMAIN;
    hints->domain_attr->av_type = FI_AV_MAP;
    hints->tx_attr->op_flags = FI_COMPLETION | FI_DELIVERY_COMPLETE;
    hints->rx_attr->size = 1 << 20;
    const Owned<fi_info> offer = offer_for(*hints);
    CHECK(offer != nullptr);
    CHECK_EQ(offer->caps, FI_TAGGED | FI_RECV | FI_LOCAL_COMM | FI_REMOTE_COMM);
    CHECK_EQ(offer->domain_attr->threading, FI_THREAD_DOMAIN);
    CHECK_EQ(offer->domain_attr->av_type, FI_AV_MAP);
    CHECK_EQ(offer->domain_attr->data_progress, FI_PROGRESS_AUTO);
    CHECK_EQ(offer->tx_attr->op_flags, FI_COMPLETION | FI_DELIVERY_COMPLETE);
    CHECK_EQ(offer->rx_attr->size, 1 << 20);
}

TEST(hints_for_what_does_not_work_are_declined) {
    const std::pair<const char*, void (*)(fi_info&)> demands[] = {
        {"RMA", [](fi_info& hints) { hints.caps |= FI_RMA; }},
        {"atomics", [](fi_info& hints) { hints.tx_attr->caps = FI_ATOMIC; }},
        {"device memory", [](fi_info& hints) { hints.caps |= FI_HMEM; }},
        {"connections", [](fi_info& hints) { hints.ep_attr->type = FI_EP_MSG; }},
        {"socket addresses", [](fi_info& hints) { hints.addr_format = FI_SOCKADDR_IN; }},
        {"another domain", [](fi_info& hints) { hints.domain_attr->name = strdup("eth0"); }},
        {"64-bit tags", [](fi_info& hints) { hints.ep_attr->mem_tag_format = UINT64_MAX; }},
        {"8 bytes of data", [](fi_info& hints) { hints.domain_attr->cq_data_size = 8; }},
        {"vectors", [](fi_info& hints) { hints.rx_attr->iov_limit = 2; }},
        {"large injection", [](fi_info& hints) { hints.tx_attr->inject_size = 1 << 20; }},
        {"scalable endpoints", [](fi_info& hints) { hints.ep_attr->tx_ctx_cnt = 2; }},
        {"shared contexts", [](fi_info& hints) { hints.ep_attr->rx_ctx_cnt = FI_SHARED_CONTEXT; }},
        {"ordered completions", [](fi_info& hints) { hints.tx_attr->comp_order = FI_ORDER_SAS; }},
        {"persistence", [](fi_info& hints) { hints.tx_attr->op_flags = FI_COMMIT_COMPLETE; }},
        {"unattended buffers", [](fi_info& hints) { hints.domain_attr->data_progress = FI_PROGRESS_AUTO; }},
    };
    for (const auto& [name, demand] : demands) {
        const Owned<fi_info> hints = hints_for(every_capability);
        demand(*hints);
        if (offer_for(*hints)) unit::fail(fmt::format("{} was offered", name));
    }
    fi_info* offer = nullptr;
    CHECK_EQ(fi_getinfo(FI_VERSION(1, 17), "127.0.0.1", nullptr, 0, hints_for(0).get(), &offer), -FI_ENODATA);
}

TEST(calls_that_are_not_offered_say_so) {
    const Node node;
    CHECK_EQ(fi_write(node.ep(), nullptr, 0, nullptr, 0, 0, 0, nullptr), -FI_ENOSYS);
    CHECK_EQ(fi_connect(node.ep(), nullptr, nullptr, 0), -FI_ENOSYS);
    fid_av* shared = nullptr;
    fi_av_attr named{.name = "shared", .flags = FI_READ};
    CHECK_EQ(fi_av_open(node.domain.get(), &named, &shared, nullptr), -FI_ENOSYS);
}

TEST(an_object_in_use_stays_open) {
    Node node;
    for (fid_t used : {&node.fabric->fid, &node.domain->fid, &node.addresses->fid, &node.sends.queue->fid,
                       &node.receives.counter->fid})
        CHECK_EQ(fi_close(used), -FI_EBUSY);
    CHECK_EQ(fi_close(&node.endpoint.release()->fid), 0);
    CHECK(!node.sends.poll());
    CHECK_EQ(fi_close(&node.sends.queue.release()->fid), 0);
}

TEST(an_endpoint_is_bound_then_enabled_then_used) {
    const Node node({.enabled = false});
    const Node stranger;
    const fi_addr_t self = node.insert(node);
    CHECK_EQ(fi_inject(node.ep(), "", 0, self), -FI_EOPBADSTATE);
    CHECK_EQ(fi_ep_bind(node.ep(), &node.sends.queue->fid, FI_RECV), -FI_EINVAL);
    CHECK_EQ(fi_enable(node.ep()), 0);
    CHECK_EQ(fi_inject(node.ep(), "", 0, self), 0);
    CHECK_EQ(fi_ep_bind(node.ep(), &node.addresses->fid, 0), -FI_EOPBADSTATE);

    fid_ep* bare = nullptr;
    CHECK_EQ(fi_endpoint(node.domain.get(), node.info.get(), &bare, nullptr), 0);
    const Owned<fid_ep> owner(bare);
    CHECK_EQ(fi_enable(bare), -FI_ENOAV);
    CHECK_EQ(fi_ep_bind(bare, &stranger.addresses->fid, 0), -FI_EINVAL);
    CHECK_EQ(fi_ep_bind(bare, &node.addresses->fid, 0), 0);
    CHECK_EQ(fi_enable(bare), -FI_ENOCQ);
}

TEST(a_bad_setting_keeps_an_endpoint_from_opening) {
    const Node node;
    const Setting transports("TERN_TRANSPORTS", "pigeon");
    fid_ep* endpoint = nullptr;
    CHECK_EQ(fi_endpoint(node.domain.get(), node.info.get(), &endpoint, nullptr), -FI_EINVAL);
}

TEST(a_short_buffer_learns_the_length_of_a_name) {
    const Node node;
    std::size_t length = 0;
    CHECK_EQ(fi_getname(&node.endpoint->fid, nullptr, &length), -FI_ETOOSMALL);
    CHECK_EQ(length, sizeof(Address));
}

TEST(addresses_are_inserted_looked_up_and_removed) {
    for (const fi_av_type type : {FI_AV_TABLE, FI_AV_MAP}) {
        const Node node({.addressing = type});
        const Node other;
        fid_av* const vector = node.addresses.get();
        const std::array addresses{node.address(), Address{}, other.address()};
        std::array<fi_addr_t, 3> indexes{};
        std::array<int, 3> errors{};
        CHECK_EQ(fi_av_insert(vector, addresses.data(), 3, indexes.data(), FI_SYNC_ERR, errors.data()), 2);
        CHECK(indexes == std::array<fi_addr_t, 3>{0, FI_ADDR_NOTAVAIL, 1});
        CHECK(errors[0] == 0 && errors[1] != 0 && errors[2] == 0);

        Address found{};
        std::size_t length = found.size();
        CHECK_EQ(fi_av_lookup(vector, 1, found.data(), &length), 0);
        CHECK(found == other.address());
        char text[32];
        length = sizeof text;
        CHECK_CONTAINS(fi_av_straddr(vector, found.data(), text, &length), "tern://");
        CHECK_EQ(length, std::strlen(text) + 1);

        CHECK_EQ(fi_av_remove(vector, indexes.data(), 1, 0), 0);
        CHECK_EQ(fi_av_remove(vector, indexes.data(), 1, 0), -FI_EINVAL);
        CHECK_EQ(fi_inject(node.ep(), "", 0, 0), -FI_EINVAL);

        // The index is free for another peer.
        const Node third;
        CHECK_EQ(node.insert(third), 0);
        CHECK_EQ(fi_tinject(node.ep(), "abc", 3, 0, 5), 0);
        CHECK_EQ(third.await(5).len, 3);
    }
}

TEST(each_format_fills_only_its_own_entry) {
    for (const auto& [format, size] : {std::pair{FI_CQ_FORMAT_CONTEXT, sizeof(fi_cq_entry)},
                                       std::pair{FI_CQ_FORMAT_MSG, sizeof(fi_cq_msg_entry)},
                                       std::pair{FI_CQ_FORMAT_DATA, sizeof(fi_cq_data_entry)},
                                       std::pair{FI_CQ_FORMAT_TAGGED, sizeof(fi_cq_tagged_entry)}}) {
        const Node node({.format = format});
        const fi_addr_t self = node.insert(node);
        std::array<char, 2> contexts{};
        for (char& context : contexts) CHECK_EQ(node.send({}, self, 0, 0, &context), 0);
        CHECK_EQ(fi_cntr_wait(node.sends.counter.get(), 2, patience), 0);

        char untouched = 0;
        std::vector<void*> words(32, &untouched);
        const std::size_t stride = size / sizeof(void*);
        CHECK_EQ(fi_cq_read(node.sends.queue.get(), words.data(), 4), 2);
        CHECK(words[0] == &contexts[0] && words[stride] == &contexts[1] && words[2 * stride] == &untouched);
    }
}

TEST(bad_calls_are_refused_and_lose_nothing) {
    const auto [a, b] = Pair();
    Bytes buffer(8);
    const std::array<iovec, 2> vector{};
    CHECK_EQ(fi_tinject(a.ep(), "", 0, 0, 1ULL << 62), -FI_EINVAL);
    CHECK_EQ(fi_tinject(a.ep(), "", 0, 1, 0), -FI_EINVAL);
    CHECK_EQ(a.send(Bytes(a.info->tx_attr->inject_size + 1), 0, 0, FI_INJECT), -FI_EMSGSIZE);
    CHECK_EQ(a.send(buffer, 0, 0, FI_FENCE), -FI_EBADFLAGS);
    CHECK_EQ(fi_sendv(a.ep(), vector.data(), nullptr, 2, 0, nullptr), -FI_EINVAL);
    CHECK_EQ(b.receive(buffer, 0, 1ULL << 63, 0, nullptr), -FI_EINVAL);
    CHECK_EQ(b.receive(buffer, 0, 0, FI_MULTI_RECV, nullptr), -FI_EBADFLAGS);
    CHECK_EQ(b.receive(buffer, 0, 0, FI_DISCARD, nullptr), -FI_EBADFLAGS);
    CHECK_EQ(b.receive(buffer, 0, 0, FI_PEEK | FI_CLAIM, nullptr), -FI_EINVAL);
    CHECK_EQ(b.receive_plain(buffer, FI_PEEK, nullptr), -FI_EBADFLAGS);

    CHECK_EQ(fi_tinject(a.ep(), pattern(8, 1).data(), 8, 0, 0), 0);
    CHECK_EQ(b.receive(buffer, 0, 0, 0, &buffer), 0);
    b.receives.expect(&buffer);
    CHECK(buffer == pattern(8, 1));
    CHECK(!a.sends.poll() && !b.receives.poll());
}
