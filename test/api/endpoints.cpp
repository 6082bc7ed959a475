// The contracts of opening and closing, peers, options and statistics.
#include "pair.hpp"

#include "base/address.hpp"
#include "job/process.hpp"

#include <optional>
#include <set>
#include <thread>

using namespace tern::test;

TEST(every_result_has_a_name_of_its_own) {
    std::set<std::string> names;
    for (int result = TERN_ERR_SYSTEM; result <= TERN_CANCELLED; ++result)
        CHECK(names.insert(tern_result_name(static_cast<tern_result_t>(result))).second);
    CHECK_EQ(std::string(tern_version()), PACKAGE_VERSION);
}

TEST(only_an_endpoint_in_a_job_can_be_finalized) {
    const OwnedEndpoint alone = open_endpoint("shm");
    CHECK_EQ(tern_finalize(alone.get()), TERN_ERR_ARGUMENT);
    CHECK_CONTAINS(tern_error_message(), "tern_close");
    tern_endpoint_t* member = nullptr;
    CHECK_OK(tern_init(nullptr, &member));
    CHECK(tern_rank(member) == 0 && tern_size(member) == 1);
    CHECK_OK(tern_finalize(member));
}

TEST(peers_are_numbered_as_they_are_added) {
    const OwnedEndpoint own = open_endpoint("shm");
    const OwnedEndpoint other = open_endpoint("shm");
    CHECK(tern_rank(own.get()) == -1 && tern_size(own.get()) == 0);
    CHECK_EQ(add_peer(own.get(), other.get()), 0);
    CHECK_EQ(add_peer(own.get(), own.get()), 1);
    CHECK_EQ(add_peer(own.get(), other.get()), 0);
    CHECK(tern_rank(own.get()) == 1 && tern_size(own.get()) == 2);
}

ON_EVERY_PATH(peer_info_and_counters_name_the_path) {
    CHECK_OK(pair.sent(pair.isend(100)));
    CHECK_OK(pair.received(pair.irecv(100)).result);
    tern_peer_info_t info{};
    CHECK_OK(tern_get_peer_info(pair.sender, pair.to, &info));
    CHECK_EQ(info.transport, pair.path);
    CHECK(info.same_host != 0 && info.host[0] != '\0');
    for (const std::string path : {"self", "shm", "verbs", "udp"}) {
        CHECK_EQ(counter(pair.sender, path + "_messages_sent"), path == pair.path ? 1 : 0);
        CHECK_EQ(counter(pair.sender, path + "_bytes_sent"), path == pair.path ? 100 : 0);
    }
}

BETWEEN_ENDPOINTS(a_peer_that_sends_first_is_added_and_can_be_answered) {
    const OwnedEndpoint newcomer = open_endpoint(pair.path);
    const int known = add_peer(newcomer.get(), pair.receiver);
    CHECK_OK(tern_send(newcomer.get(), nullptr, 0, known, 1, 0));
    tern_status_t status{};
    CHECK_OK(tern_recv(pair.receiver, nullptr, 0, TERN_ANY_SOURCE, 1, TERN_EXACT_TAG, &status));
    CHECK_EQ(status.peer, 2);
    CHECK_EQ(add_peer(pair.receiver, newcomer.get()), 2);
    CHECK_OK(tern_send(pair.receiver, nullptr, 0, 2, 2, 0));
    CHECK_OK(tern_recv(newcomer.get(), nullptr, 0, known, 2, TERN_EXACT_TAG, nullptr));
}

TEST(a_peer_with_no_shared_transport_is_refused) {
    const OwnedEndpoint own = open_endpoint("shm");
    const tern_address_t address = address_of(open_endpoint("udp").get());
    int peer = 0;
    CHECK_EQ(tern_add_peer(own.get(), &address, &peer), TERN_ERR_UNREACHABLE);
    CHECK_CONTAINS(tern_error_message(), "TERN_TRANSPORTS");
    CHECK_EQ(tern_size(own.get()), 0);
}

BETWEEN_ENDPOINTS(a_peer_with_another_wire_version_is_refused) {
    auto address = std::bit_cast<tern::Address>(address_of(open_endpoint(pair.path).get()));
    ++address.version;
    int peer = 0;
    for (const auto& bytes : {std::bit_cast<tern_address_t>(address), tern_address_t{}}) {
        CHECK_EQ(tern_add_peer(pair.sender, &bytes, &peer), TERN_ERR_UNREACHABLE);
        CHECK_CONTAINS(tern_error_message(), "version");
    }
}

BETWEEN_ENDPOINTS(closing_delivers_what_is_owed) {
    tern_request_t* long_receive = pair.irecv(long_length, 1000);
    tern_request_t* long_send = pair.isend(long_length, 1000);
    CHECK_OK(tern_detach(pair.sender, &long_send));
    for (std::uint64_t tag = 0; tag < 100; ++tag) CHECK_OK(pair.sent(pair.isend(1000, tag)));
    CHECK_OK(tern_close(pair.owned[0].release()));
    CHECK_OK(pair.received(long_receive).result);
    for (std::uint64_t tag = 0; tag < 100; ++tag) CHECK_OK(pair.received(pair.irecv(1000, tag)).result);
}

BETWEEN_ENDPOINTS(closing_fails_the_requests_that_depend_on_it_but_not_any_source) {
    pair.settle();
    tern_request_t* directed = pair.irecv(8);
    tern_request_t* any = nullptr;
    CHECK_OK(tern_irecv(pair.receiver, nullptr, 0, TERN_ANY_SOURCE, 1, TERN_EXACT_TAG, nullptr, &any));
    tern_request_t* unmatched = nullptr;
    CHECK_OK(tern_isend(pair.receiver, nullptr, 0, pair.from, 0, TERN_SEND_SYNC, nullptr, &unmatched));
    CHECK_OK(tern_close(pair.owned[0].release()));

    CHECK_EQ(pair.received(directed).result, TERN_ERR_PEER_LOST);
    CHECK_EQ(tern_wait_for(pair.receiver, &unmatched, patience, nullptr), TERN_ERR_PEER_LOST);
    CHECK_EQ(tern_probe(pair.receiver, pair.from, 0, TERN_ANY_TAG, patience, nullptr), TERN_ERR_PEER_LOST);
    CHECK_OK(tern_send(pair.receiver, nullptr, 0, pair.to, 1, 0));
    CHECK_OK(tern_wait_for(pair.receiver, &any, patience, nullptr));
}

BETWEEN_ENDPOINTS(a_peer_that_closed_before_any_contact_is_lost) {
    CHECK_OK(tern_set_option(pair.receiver, "peer_timeout", "200ms"));
    CHECK_OK(tern_close(pair.owned[0].release()));
    CHECK_EQ(pair.received(pair.irecv(8)).result, TERN_ERR_PEER_LOST);
}

// Under AddressSanitizer this also finds any request or message that is not freed.
TEST(closing_with_work_open_leaves_no_thread_or_descriptor) {
    const auto use_each_path = [] {
        for (const char* path : {"self", "shm", "udp"}) {
            Pair pair(path);
            pair.irecv(8, 1);
            for (const std::uint64_t tag : {2U, 3U}) pair.isend(5000, tag);
            tern_message_t* message = nullptr;
            CHECK_OK(tern_mprobe(pair.receiver, pair.from, 3, TERN_EXACT_TAG, patience, &message, nullptr));
        }
    };
    const std::size_t descriptors = open_descriptors().size();
    use_each_path();
    CHECK_EQ(open_descriptors().size(), descriptors);
    // A sanitizer starts a thread of its own at the first use, and a joined thread takes a moment to vanish.
    const std::size_t threads = thread_count();
    use_each_path();
    while (thread_count() > threads) std::this_thread::yield();
}

TEST(an_endpoint_outlives_the_thread_that_opened_it) {
    std::optional<Pair> pair;
    std::thread([&] { pair.emplace("shm").settle(); }).join();
    tern_request_t* receive = pair->irecv(long_length);
    CHECK_EQ(tern_wait_for(pair->receiver, &receive, timeout(600ms), nullptr), TERN_PENDING);
    CHECK_OK(pair->sent(pair->isend(long_length)));
    CHECK_OK(pair->received(receive).result);
}

TEST(options_override_the_environment_of_their_endpoint_only) {
    setenv("TERN_RNDV_SHM", "2k", 1);
    const OwnedEndpoint plain = open_endpoint("shm");
    const OwnedEndpoint tuned = open_endpoint("shm", {"TERN_RNDV_SHM=3 KiB"});
    unsetenv("TERN_RNDV_SHM");
    CHECK_EQ(size_option(plain.get(), "TERN_RNDV_SHM"), 2048);
    CHECK_EQ(size_option(tuned.get(), "Tern_Rndv_Shm"), 3072);
}

BETWEEN_ENDPOINTS(a_live_option_takes_effect_at_once) {
    pair.settle();
    CHECK_OK(tern_set_option(pair.sender, pair.path == "shm" ? "rndv_shm" : "TERN_RNDV_NET", "100"));
    CHECK_OK(pair.sent(pair.isend(99)));
    tern_request_t* rendezvous = pair.isend(100);
    pair.settle();
    CHECK_EQ(tern_test(pair.sender, &rendezvous, nullptr), TERN_PENDING);
    for (const std::size_t length : {99U, 100U}) CHECK_EQ(pair.received(pair.irecv(100)).length, length);
    CHECK_OK(pair.sent(rendezvous));
}

BETWEEN_ENDPOINTS(a_blocking_send_stays_eager_for_longer_than_an_isend) {
    pair.settle();
    tern_request_t* receive = pair.irecv(long_length);
    CHECK_OK(pair.sent(pair.isend(long_length)));
    CHECK_OK(pair.received(receive).result);
    CHECK_EQ(counter(pair.sender, "sends_by_rendezvous"), 1);

    const std::vector<std::byte> payload(long_length);
    receive = pair.irecv(long_length);
    CHECK_OK(tern_send(pair.sender, payload.data(), payload.size(), pair.to, 0, 0));
    CHECK_OK(tern_wait(pair.receiver, &receive, nullptr));
    CHECK_EQ(counter(pair.sender, "sends_by_rendezvous"), 1);
}

PAIR_CASE(a_refused_option_says_why_and_keeps_its_value, "self") {
    const std::string window = option(pair.sender, "rndv_window");
    CHECK_EQ(tern_set_option(pair.sender, "rndv_window", "-3"), TERN_ERR_SETTING);
    CHECK_CONTAINS(tern_error_message(), "TERN_RNDV_WINDOW");
    CHECK_EQ(option(pair.sender, "rndv_window"), window);
    CHECK_EQ(tern_set_option(pair.sender, "rndv_windwo", "8k"), TERN_ERR_SETTING);
    CHECK_CONTAINS(tern_error_message(), "TERN_RNDV_WINDOW");
    CHECK_EQ(tern_set_option(pair.sender, "transports", "udp"), TERN_ERR_SETTING);
    CHECK_EQ(option(pair.sender, "transports"), "shm");
}

TEST(a_bad_option_opens_nothing) {
    for (const char* bad : {"TERN_RNDV_SHM=plenty", "TERN_RNDV_SHM", "TERN_RNDV_SMH=1k"}) {
        const std::array<const char*, 2> options{bad, nullptr};
        tern_endpoint_t* endpoint = nullptr;
        CHECK_EQ(tern_open(options.data(), &endpoint), TERN_ERR_SETTING);
        CHECK_CONTAINS(tern_error_message(), "TERN_RNDV_SHM");
        CHECK(endpoint == nullptr);
    }
}

PAIR_CASE(stats_fill_no_more_than_their_capacity, "self") {
    std::size_t count = 0;
    CHECK_OK(tern_get_stats(pair.sender, nullptr, 0, &count));
    std::vector<tern_stat_t> stats(count);
    CHECK_OK(tern_get_stats(pair.sender, stats.data(), count - 1, &count));
    CHECK(count == stats.size() && stats.back().name == nullptr && stats[count - 2].help != nullptr);
}

PAIR_CASE(each_thread_has_its_own_error_message, "self") {
    CHECK_EQ(tern_send(pair.sender, nullptr, 0, 4711, 0, 0), TERN_ERR_ARGUMENT);
    std::thread([&] { tern_send(pair.sender, nullptr, 0, 815, 0, 0); }).join();
    CHECK_CONTAINS(tern_error_message(), "4711");
}
