// What libfabric reports about a send or receive and Tern does not keep. It is the request's context.
#pragma once

#include <rdma/fabric.h>
#include <tern/tern.h>

#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>

namespace tern::fabric {

// Among an operation's flags.
inline constexpr std::uint64_t kinds = FI_MSG | FI_TAGGED;
inline constexpr std::uint64_t roles = kinds | FI_SEND | FI_RECV;

inline constexpr std::size_t bytes_to_track_a_copy = 256;

struct Operation {
    void* context = nullptr;
    std::uint64_t flags = 0;     // the call's, with FI_SEND or FI_RECV and FI_MSG or FI_TAGGED
    std::byte* buffer = nullptr; // of a multi-receive buffer, the part that is still free
    std::size_t length = 0;
    tern_request_t* request = nullptr; // null unless Tern has the operation
    int source = TERN_ANY_SOURCE;      // of a plain receive
    bool cancelled = false;
    bool stranded = false;             // a receive whose source has closed, and that can only be cancelled
    std::unique_ptr<std::byte[]> copy; // of an injected message that could not leave at once
    Operation* next_free = nullptr;
};

// Operations keep their addresses, and are reused.
class OperationPool {
public:
    // The one that take() gives next. Filling it in first lets a call that fails leave the pool as it was.
    Operation& spare() {
        if (free_ == nullptr) [[unlikely]]
            free_ = &all_.emplace_back();
        return *free_;
    }
    void take() { free_ = free_->next_free; }

    void give_back(Operation& operation) {
        operation.request = nullptr;
        operation.cancelled = operation.stranded = false;
        operation.next_free = free_;
        free_ = &operation;
    }

    // Those in use, and the free ones too.
    [[nodiscard]] std::deque<Operation>& all() { return all_; }

private:
    Operation* free_ = nullptr;
    std::deque<Operation> all_;
};

} // namespace tern::fabric
