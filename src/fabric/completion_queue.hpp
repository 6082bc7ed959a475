// Holds completions from when Tern gives them up until the program reads them. It grows, and never overruns.
#pragma once

#include "fabric/watch.hpp"

#include <boost/circular_buffer.hpp>

#include <cstdint>
#include <deque>

namespace tern::fabric {

struct Completion {
    fi_cq_tagged_entry entry; // every other format is a prefix of this one
    fi_addr_t source = FI_ADDR_NOTAVAIL;
    std::size_t overflow = 0;
    tern_result_t result = TERN_OK;
};

class CompletionQueue : public Resource<CompletionQueue, fid_cq> {
public:
    CompletionQueue(Domain& domain, fi_cq_attr& attributes, void* context);

    [[nodiscard]] Watch& watch() { return watch_; }

    void push(const Completion& completion) {
        if (completions_.full()) [[unlikely]]
            grow();
        completions_.push_back(completion);
        watch_.changed();
    }

    // Each completion with TERN_ERR_PEER_LOST comes after its cause, which becomes its err_data.
    void explain_next_loss(std::string cause) { losses_.push_back(std::move(cause)); }

    int control(int command, void* argument) { return watch_.control(command, argument); }

    // For fi_trywait. Takes the lock.
    bool prepare_to_sleep();

private:
    template <typename Format>
    static fi_ops_cq* table_for();

    template <typename Format>
    ssize_t read(void* entries, std::size_t count);
    template <typename Format>
    ssize_t read_from(void* entries, std::size_t count, fi_addr_t* sources);
    template <typename Format>
    ssize_t wait(void* entries, std::size_t count, const void* condition, int timeout);
    template <typename Format>
    ssize_t wait_from(void* entries, std::size_t count, fi_addr_t* sources, const void* condition,
                      int timeout);
    template <typename Format>
    ssize_t take(void* entries, std::size_t count, fi_addr_t* sources);

    ssize_t read_error(fi_cq_err_entry* error, std::uint64_t flags);
    int signal();
    void grow();

    boost::circular_buffer<Completion> completions_;
    Watch watch_;
    std::deque<std::string> losses_;
    std::string cause_; // of the error that was read last
};

} // namespace tern::fabric
