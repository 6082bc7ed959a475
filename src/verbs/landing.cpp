#include "verbs/landing.hpp"

#include <endian.h>

namespace tern::verbs {
namespace {

constexpr std::size_t longest_chunk = bytes_in(IBV_MTU_4096);

} // namespace

Landing::Landing(const Port& port)
    : port_(port), aside_(port, longest_chunk + route_header_size), completions_(port, most_chunks),
      pair_(port, completions_, IBV_QPT_UD, {1, most_chunks, 1, 2, 0}) {}

void Landing::open(MutableBytes window, std::uint32_t key, std::size_t chunk_size) {
    window_ = window;
    window_key_ = key;
    chunk_size_ = chunk_size;
    // A straggler from an earlier window must not pass for a chunk of this one.
    label_ += most_chunks;
    missing_ = {};
    for (std::size_t chunk = 0; chunk < chunks_in(window.size(), chunk_size); ++chunk) missing_.add(chunk);
}

void Landing::close() {
    if (posted_ != 0) withdraw_receives();
    posted_ = 0;
    arrivals_.clear();
    window_ = {};
}

bool Landing::lands_aside(std::size_t chunk) const {
    return chunk_of(window_, chunk_size_, chunk).size() < chunk_size_;
}

std::byte* Landing::place_of(std::size_t chunk) const {
    return lands_aside(chunk) ? aside_.data() : chunk_of(window_, chunk_size_, chunk).data();
}

Scatter Landing::start_round() {
    if (!pair_.sound()) {
        withdraw_receives();
        // The top bit would make it a privileged key.
        queue_key_ = random_bits(31);
        pair_.start_datagrams(queue_key_);
    }

    std::array<ibv_recv_wr, most_chunks> requests;
    std::array<std::array<ibv_sge, 2>, most_chunks> segments;
    for (std::uint32_t chunk = 0; chunk < most_chunks; ++chunk) {
        if (!missing_.has(chunk)) continue;
        segments[posted_] = {
            segment(aside_.data() + longest_chunk, route_header_size, aside_.key()),
            segment(place_of(chunk), chunk_size_, lands_aside(chunk) ? aside_.key() : window_key_)};
        requests[posted_] = {chunk, &requests[posted_] + 1, segments[posted_].data(), 2};
        ++posted_;
    }
    requests[posted_ - 1].next = nullptr;
    ibv_recv_wr* refused = nullptr;
    succeed(ibv_post_recv(pair_.get(), requests.data(), &refused), "post receives");
    return {port_.contact(pair_.number()), static_cast<std::uint32_t>(chunk_size_), label_, missing_};
}

std::uint32_t Landing::chunk_in(const ibv_wc& completion) const {
    if (completion.status != IBV_WC_SUCCESS || (completion.wc_flags & IBV_WC_WITH_IMM) == 0) return no_chunk;
    const std::uint32_t chunk = be32toh(completion.imm_data) - label_;
    const bool wanted =
        chunk < most_chunks && missing_.has(chunk) &&
        completion.byte_len == route_header_size + chunk_of(window_, chunk_size_, chunk).size();
    return wanted ? chunk : no_chunk;
}

bool Landing::collect() {
    const std::size_t before = arrivals_.size();
    std::array<ibv_wc, 64> room;
    for (std::span<ibv_wc> batch; !(batch = completions_.poll(room)).empty();) {
        for (const ibv_wc& completion : batch) {
            if (completion.status != IBV_WC_SUCCESS) pair_.mark_failed();
            arrivals_.push_back({static_cast<std::uint32_t>(completion.wr_id), chunk_in(completion)});
        }
    }
    return arrivals_.size() != before;
}

void Landing::withdraw_receives() {
    pair_.reset();
    completions_.discard_all();
}

void Landing::end_round() {
    if (!round_is_full()) withdraw_receives();

    // One stray may lie in another's place, so all are lifted out before any is put back.
    std::vector<std::uint32_t> strays;
    std::vector<std::byte> lifted;
    for (const auto [landed_on, chunk] : arrivals_) {
        if (chunk == no_chunk || !missing_.has(chunk)) continue;
        missing_.remove(chunk);
        if (chunk == landed_on && !lands_aside(chunk)) continue;
        const std::byte* place = place_of(landed_on);
        strays.push_back(chunk);
        lifted.insert(lifted.end(), place, place + chunk_of(window_, chunk_size_, chunk).size());
    }
    Bytes rest = lifted;
    for (const std::uint32_t chunk : strays) {
        const MutableBytes home = chunk_of(window_, chunk_size_, chunk);
        copy_bytes(home.data(), rest.first(home.size()));
        rest = rest.subspan(home.size());
    }
    posted_ = 0;
    arrivals_.clear();
}

} // namespace tern::verbs
