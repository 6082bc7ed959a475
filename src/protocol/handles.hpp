// The requests that a peer may name in a record.
#pragma once

#include "match/request.hpp"

#include <vector>

namespace tern {

class Handles {
public:
    void assign(Request& request) {
        if (free_.empty()) {
            free_.push_back(Handle{static_cast<std::uint32_t>(requests_.size())});
            requests_.push_back(nullptr);
        }
        request.handle = free_.back();
        free_.pop_back();
        requests_[static_cast<std::size_t>(request.handle)] = &request;
    }

    void release(Request& request) {
        requests_[static_cast<std::size_t>(request.handle)] = nullptr;
        free_.push_back(std::exchange(request.handle, Handle::none));
    }

    // Null unless the handle, which came off the wire, names such a request.
    [[nodiscard]] Request* find(Handle handle, PeerId peer, Role role, Stage stage) const {
        const auto index = static_cast<std::size_t>(handle);
        Request* const request = index < requests_.size() ? requests_[index] : nullptr;
        const bool fits = request != nullptr && request->peer == peer && request->state.role == role &&
                          request->state.stage == stage;
        return fits ? request : nullptr;
    }

    [[nodiscard]] bool empty() const { return free_.size() + 1 == requests_.size(); }

    // `visit` may release the request that it is given.
    template <typename Visit>
    void for_each(Visit visit) const {
        if (empty()) return;
        for (Request* request : requests_)
            if (request != nullptr) visit(*request);
    }

private:
    std::vector<Request*> requests_{nullptr}; // Handle::none stays null
    std::vector<Handle> free_;
};

} // namespace tern
