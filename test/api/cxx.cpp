// <tern/tern.hpp>.
#include "unit.hpp"

#include <tern/tern.hpp>

#include <deque>
#include <list>
#include <numeric>

using namespace std::chrono_literals;
using tern::Tag;

namespace {

// ---- Misuse does not compile ----

template <typename Buffer>
constexpr bool sends = requires(tern::Endpoint endpoint) { endpoint.send(std::declval<Buffer>(), 0); };
template <typename Buffer>
constexpr bool isends = requires(tern::Endpoint endpoint) { endpoint.isend(std::declval<Buffer>(), 0); };
template <typename Buffer>
constexpr bool receives = requires(tern::Endpoint endpoint) { endpoint.receive(std::declval<Buffer>(), 0); };
template <typename Buffer>
constexpr bool ireceives =
    requires(tern::Endpoint endpoint) { endpoint.ireceive(std::declval<Buffer>(), 0); };
template <typename Buffer>
constexpr bool resizes =
    requires(tern::Endpoint endpoint) { endpoint.receive_whole(std::declval<Buffer>(), 0); };

template <typename Buffer>
constexpr bool always = sends<Buffer> && isends<Buffer> && receives<Buffer> && ireceives<Buffer>;
template <typename Buffer>
constexpr bool only_sent = sends<Buffer> && isends<Buffer> && !receives<Buffer> && !ireceives<Buffer>;
template <typename Buffer>
constexpr bool never =
    !(sends<Buffer> || isends<Buffer> || receives<Buffer> || ireceives<Buffer> || resizes<Buffer>);

struct Particle {
    double position;
    int kind;
};

static_assert(always<std::vector<Particle>&> && always<std::array<int, 3>&> && always<int (&)[3]> &&
              always<std::span<int>> && always<std::string&>);
static_assert(only_sent<const std::vector<int>&> && only_sent<std::span<const int>> &&
              only_sent<std::string_view>);
static_assert(never<std::vector<std::string>&> && never<std::vector<std::vector<int>>&>,
              "not trivially copyable");
static_assert(never<std::list<int>&> && never<std::deque<int>&> && never<std::vector<bool>&>,
              "not contiguous");
static_assert(never<int*> && never<int&> && never<Particle&>, "no length");
static_assert(sends<std::vector<int>> && !isends<std::vector<int>> && !ireceives<std::vector<int>> &&
                  !receives<std::vector<int>>,
              "a temporary would be gone too soon");
static_assert(resizes<std::vector<int>&> && resizes<std::string&> && !resizes<std::array<int, 3>&> &&
              !resizes<const std::vector<int>&>);

template <typename... Arguments>
constexpr bool sends_with =
    requires(tern::Endpoint endpoint, Arguments... rest) { endpoint.send("text", rest...); };
static_assert(sends_with<int, Tag> && !sends_with<Tag, int> && !sends_with<int, int> &&
              !sends_with<int, tern::Filter>);

template <typename Value>
constexpr bool views = requires { tern::one(std::declval<Value>()); };
static_assert(views<int&> && views<const int&> && !views<int> && !views<const int>);

static_assert(!std::is_convertible_v<int, tern::Timeout>, "a timeout needs its unit");
static_assert(!std::is_copy_constructible_v<tern::Endpoint> && !std::is_copy_constructible_v<tern::Request> &&
              !std::is_copy_assignable_v<tern::Request> &&
              std::is_nothrow_move_constructible_v<tern::Request>);

static_assert(tern::Timeout(1.5ms).nanoseconds() == 1'500'000 && tern::Timeout(-1ns).nanoseconds() == 0);
static_assert(tern::Timeout(std::chrono::hours::max()).nanoseconds() == TERN_FOREVER);

// ---- Behaviour ----

struct Two {
    tern::Endpoint sender = tern::Endpoint::open({"TERN_TRANSPORTS=shm"});
    tern::Endpoint receiver = tern::Endpoint::open({"TERN_TRANSPORTS=shm"});
    int to = sender.add_peer(receiver.address());
    int from = receiver.add_peer(sender.address());
};

std::vector<int> counting(std::size_t count) {
    std::vector<int> values(count);
    std::iota(values.begin(), values.end(), 1);
    return values;
}

} // namespace

TEST(cxx_ranges_and_single_objects_arrive) {
    Two two;
    two.sender.send(counting(3), two.to, Tag{0x1ff});
    const Particle particle{1.5, 2};
    two.sender.send(tern::one(particle), two.to);

    Particle copy{};
    two.receiver.receive(tern::one(copy), two.from);
    CHECK(copy.position == 1.5 && copy.kind == 2);
    std::array<int, 4> values{};
    const tern::Status status = two.receiver.receive(values, tern::any_source, {Tag{0x100}, 0xf00});
    CHECK(status.length == 3 * sizeof(int) && status.tag == 0x1ff && values == std::array{1, 2, 3, 0});
}

TEST(cxx_a_message_of_unknown_size_resizes_its_vector) {
    Two two;
    std::vector<int> received(7);
    for (const std::size_t count : {100'000U, 0U, 3U}) {
        const std::vector<int> values = counting(count);
        const tern::Request send = two.sender.isend(values, two.to, Tag{count});
        CHECK_EQ(two.receiver.receive_whole(received, tern::any_source, tern::any_tag).tag, count);
        CHECK(received == values);
    }
    two.sender.send(std::string_view("seven b"), two.to);
    CHECK_THROWS(two.receiver.receive_whole(received, two.from), "7 bytes is not a whole number of 4-byte");
    CHECK_EQ(std::string_view(reinterpret_cast<const char*>(received.data()), 7), "seven b");
}

TEST(cxx_a_vector_that_cannot_grow_does_not_strand_the_sender) {
    struct Full : std::vector<int> {
        static void resize(std::size_t /*count*/) { throw std::length_error("full"); }
    } full;
    Two two;
    const std::vector<int> values = counting(100'000);
    tern::Request send = two.sender.isend(values, two.to);
    CHECK_THROWS(two.receiver.receive_whole(full, two.from), "full");
    CHECK(send.wait_for(30s).has_value());
}

TEST(cxx_errors_carry_the_message_and_status) {
    Two two;
    CHECK_THROWS(tern::Endpoint::open({"TERN_RNDV_SHM=plenty"}), "TERN_RNDV_SHM");
    CHECK_THROWS(two.sender.send("text", 4711), "4711");
    two.sender.send(counting(3), two.to);
    int value = 0;
    tern::Request receive = two.receiver.ireceive(tern::one(value), two.from);
    try {
        receive.wait();
        unit::fail("nothing was thrown");
    } catch (const tern::Error& error) {
        CHECK(error.result() == TERN_ERR_TRUNCATED && error.status().length == 3 * sizeof(int));
    }
    CHECK(value == 1 && !receive.active());
}

TEST(cxx_timeouts_and_cancelling) {
    Two two;
    int value = 0;
    tern::Request send = two.sender.isend(tern::one(value), two.to, Tag{1}, tern::Mode::synchronous);
    const auto start = std::chrono::steady_clock::now();
    CHECK(!send.test() && !send.wait_for(-1s) && !send.wait_for(0.01s) &&
          !two.receiver.probe(two.from, Tag{2}, 10ms));
    CHECK(std::chrono::steady_clock::now() - start >= 20ms);
    CHECK_EQ(two.receiver.probe(two.from, tern::any_tag, 30s).value().tag, 1);
    send.cancel();
    CHECK_EQ(send.wait().result, TERN_CANCELLED);
    CHECK_EQ(send.wait().peer, tern::any_source);
    CHECK_EQ(tern::Request().wait().peer, tern::any_source);
}

TEST(cxx_a_dropped_receive_is_cancelled_and_a_dropped_send_delivered) {
    Two two;
    const std::vector<int> values = counting(100'000);
    std::vector<int> dropped(values.size());
    std::vector<int> kept(values.size());
    tern::Request receive = two.receiver.ireceive(dropped, two.from);
    receive = two.receiver.ireceive(kept, two.from);
    static_cast<void>(two.sender.isend(values, two.to));
    CHECK(receive.wait_for(30s).has_value() && kept == values && dropped[0] == 0);
}

TEST(cxx_an_exception_cancels_an_unmatched_send) {
    Two two;
    const auto give_up = [&] {
        const tern::Request send = two.sender.isend("text", two.to, Tag{1}, tern::Mode::synchronous);
        throw std::runtime_error("given up");
    };
    CHECK_THROWS(give_up(), "given up");
    CHECK(!two.receiver.probe(two.from, Tag{1}, 0s));
}

TEST(cxx_waits_for_any_and_all_of_few_or_many) {
    for (const std::size_t count : {3U, 1000U}) {
        Two two;
        std::vector<int> values(count);
        std::vector<tern::Request> requests;
        for (int& value : values)
            requests.push_back(two.receiver.ireceive(tern::one(value), two.from, Tag{requests.size()}));
        CHECK(!tern::wait_any(requests, 1ms) && !tern::wait_all_for(requests, 1ms));

        const std::vector<int> numbers = counting(count);
        two.sender.send(tern::one(numbers.back()), two.to, Tag{count - 1});
        CHECK_EQ(tern::wait_any(requests).value().index, count - 1);
        CHECK(!requests.back().active() && requests.front().active());
        for (std::size_t index = 0; index + 1 < count; ++index)
            two.sender.send(tern::one(numbers[index]), two.to, Tag{index});
        tern::wait_all(requests);
        CHECK(values == numbers && !tern::wait_any(requests));
    }
}

TEST(cxx_a_batch_is_reusable_and_ends_its_requests) {
    Two two;
    const std::vector<int> numbers = counting(100);
    std::vector<int> values(numbers.size());
    const auto start = [&](tern::Batch& batch) {
        for (int& value : values) batch.ireceive(tern::one(value = 0), two.from);
    };
    const auto send_all = [&] {
        tern::Batch sends(two.sender);
        for (const int& number : numbers)
            sends.isend(tern::one(number), two.to, {},
                        number % 7 ? tern::Mode::standard : tern::Mode::synchronous);
    };
    const auto give_up = [&] {
        tern::Batch batch(two.receiver);
        start(batch);
        batch.isend("text", 4711);
    };
    CHECK_THROWS(give_up(), "4711");
    {
        tern::Batch batch(two.receiver);
        start(batch);
        send_all();
        batch.wait_all();
        CHECK(values == numbers);
        start(batch);
        send_all();
    }
    CHECK(values == numbers);
}

TEST(cxx_an_empty_batch_may_outlive_its_endpoint) {
    auto endpoint = tern::Endpoint::open({"TERN_TRANSPORTS=shm"});
    const tern::Batch batch(endpoint);
    endpoint.close();
    CHECK(endpoint.get() == nullptr);
}

TEST(cxx_requests_of_two_endpoints_are_not_waited_for_together) {
    Two two;
    int value = 0;
    std::array requests{two.receiver.ireceive(tern::one(value), two.from), two.sender.isend("abc", two.to)};
    CHECK_THROWS(tern::wait_all(requests), "different endpoints");
    CHECK_EQ(requests[0].wait().length, 4);
}

TEST(cxx_an_endpoint_moves_and_closes_once) {
    Two two;
    two.sender.set_option("rndv_shm", "2k");
    two.sender.send("", two.to);
    tern::Endpoint moved = std::move(two.sender);
    CHECK_EQ(moved.option("TERN_RNDV_SHM"), "2KiB");
    moved.close();
    moved.close();
    std::string text;
    two.receiver.receive_whole(text, two.from);
    CHECK_THROWS(two.receiver.receive_whole(text, two.from), "closed");
}
