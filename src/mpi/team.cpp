#include "mpi/team.hpp"

#include <unistd.h>

#include <functional>

namespace tern::mpi {
namespace {

bool ranks_outnumber_cores() {
    long spare_cores = sysconf(_SC_NPROCESSORS_ONLN);
    if (world.size <= spare_cores) return false;
    for (int peer = 0; peer < world.size && spare_cores >= 0; ++peer) spare_cores -= is_on_this_host(peer);
    return spare_cores < 0;
}

} // namespace

// Up to rank 0, and down again.
std::uint64_t Team::through_tree(std::uint64_t value, auto merge) const {
    const Tree tree(*this, 0, radix(sizeof value));
    tree.children_in_order([&](int child, MPI_Count, MPI_Count) {
        std::uint64_t theirs = 0;
        receive(bytes_of(&theirs), child);
        value = merge(value, theirs);
    });
    if (!tree.is_root()) {
        send(bytes_of(&value), tree.parent());
        receive(bytes_of(&value), tree.parent());
    }
    tree.largest_children_first([&](int child, MPI_Count, MPI_Count) { send(bytes_of(&value), child); });
    return value;
}

bool Team::any(bool flag) const { return through_tree(flag, std::bit_or{}) != 0; }

void Team::meet(std::uint64_t bytes) const {
    const auto compare = [](std::uint64_t ours, std::uint64_t theirs) {
        if (ours != theirs)
            fail(MPI_ERR_TRUNCATE, "this rank gives the call {} bytes, but another gives it {}", ours,
                 theirs);
        return ours;
    };
    if (crowded) return void(through_tree(bytes, compare));
    for (MPI_Count distance = 1; distance < size; distance *= 2) {
        std::uint64_t theirs = 0;
        exchange(bytes_of(&bytes), after(rank, distance), bytes_of(&theirs), after(rank, -distance));
        compare(bytes, theirs);
    }
}

bool Team::find_crowding() const {
    static const bool here = ranks_outnumber_cores();
    return any(here);
}

void Batch::send(const Buffer& data, int rank, Copy copy) {
    if (data.bytes == 0) return;
    if (data.scattered || copy == Copy::always)
        return void(transfers_.emplace_back(data, team_.to(rank), copy));
    start_send(data, team_.to(rank), &requests_.emplace_back());
    if (!requests_.back()) requests_.pop_back();
}

void Batch::receive(const Buffer& data, int rank) {
    if (data.bytes == 0) return;
    if (data.scattered) return void(transfers_.emplace_back(data, team_.from(rank)));
    start_receive(data, team_.from(rank), &requests_.emplace_back());
}

void Batch::wait() {
    Scratch<Outcome, 32> outcomes(requests_.size());
    const std::span ended(outcomes.data(), requests_.size());
    for (Outcome& outcome : ended) outcome.result = TERN_OK;
    const tern_result_t result = tern_wait_all(endpoint, ended.size(), requests_.data(), ended.data());
    requests_.clear();
    for (const Outcome& outcome : ended) conclude(outcome, MPI_STATUS_IGNORE);
    check(result);
    for (Transfer& transfer : transfers_) transfer.poll(TERN_FOREVER);
    for (const Transfer& transfer : transfers_) conclude(transfer.outcome(), MPI_STATUS_IGNORE);
}

void Batch::withdraw() noexcept {
    for (tern_request_t* request : requests_) tern_cancel(endpoint, request);
    tern_wait_all(endpoint, requests_.size(), requests_.data(), nullptr);
}

} // namespace tern::mpi
