#include "job.hpp"

namespace tern::test {
namespace {

constexpr std::uint64_t tell_tag = any_test_tag;
constexpr std::uint64_t pass_tag = any_test_tag + 1;
constexpr std::uint64_t share_tag = any_test_tag + 2;

} // namespace

std::vector<Case>& all_cases() {
    static std::vector<Case> cases;
    return cases;
}

std::vector<std::size_t> Job::thresholds() const {
    const auto threshold = [this](const char* name, std::size_t automatic) {
        return option(endpoint, name) == "auto" ? automatic : size_option(endpoint, name);
    };
    return {threshold("rndv_shm", 256 * kib), threshold("rndv_net", 128 * kib)};
}

std::size_t Job::long_length() const { return std::ranges::max(thresholds()) + 20 * kib + 1; }

void Job::tell(int peer, std::uint64_t value) const {
    CHECK_OK(tern_send(endpoint, &value, sizeof value, peer, tell_tag, 0));
}

std::uint64_t Job::hear(int peer) const {
    std::uint64_t value = 0;
    CHECK_OK(tern_recv(endpoint, &value, sizeof value, peer, tell_tag, TERN_EXACT_TAG, nullptr));
    return value;
}

std::uint64_t Job::pass(std::uint64_t value) const {
    tern_request_t* send = nullptr;
    std::uint64_t received = 0;
    CHECK_OK(tern_isend(endpoint, &value, sizeof value, next(), pass_tag, 0, nullptr, &send));
    CHECK_OK(tern_recv(endpoint, &received, sizeof received, previous(), pass_tag, TERN_EXACT_TAG, nullptr));
    CHECK_OK(tern_wait(endpoint, &send, nullptr));
    return received;
}

std::uint64_t Job::sum(std::uint64_t value) const {
    std::uint64_t total = 0;
    for (const std::uint64_t part : gather(value)) total += part;
    return total;
}

void Job::share(std::span<std::byte> parts) const {
    const std::size_t length = parts.size() / static_cast<std::size_t>(size);
    const auto part = [&](int owner) { return &parts[static_cast<std::size_t>(owner) * length]; };
    if (rank != 0) {
        CHECK_OK(tern_send(endpoint, part(rank), length, 0, share_tag, 0));
        CHECK_OK(tern_recv(endpoint, parts.data(), parts.size(), 0, share_tag, TERN_EXACT_TAG, nullptr));
        return;
    }
    for (int peer = 1; peer < size; ++peer)
        CHECK_OK(tern_recv(endpoint, part(peer), length, peer, share_tag, TERN_EXACT_TAG, nullptr));
    for (int peer = 1; peer < size; ++peer)
        CHECK_OK(tern_send(endpoint, parts.data(), parts.size(), peer, share_tag, 0));
}

} // namespace tern::test
