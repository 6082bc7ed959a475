// The life of an endpoint's requests: started, completed, queued, retired.
#pragma once

#include "base/pool.hpp"
#include "match/request.hpp"

#include <functional>
#include <unordered_map>

namespace tern {

class Requests {
public:
    // Hears how a detached request ends.
    using Heir = std::function<void(const Request&)>;

    ~Requests() {
        for (auto& [request, heir] : heirs_) {
            request->state.result = TERN_CANCELLED;
            heir(*request);
        }
    }

    [[nodiscard]] bool has_spare() const { return pool_.has_spare(); }

    Request& start(Role role, Stage stage, PeerId peer, std::uint64_t tag, void* context) {
        Request& request = pool_.acquire();
        request.tag = tag;
        request.context = context;
        request.peer = peer;
        request.state = {role, stage};
        return request;
    }

    // The request is in no list, and has its result.
    void complete(Request& request) {
        request.state.stage = Stage::complete;
        if (request.state.owner == Owner::program) [[likely]]
            completed_.push_back(request);
        else if (request.state.owner == Owner::nobody)
            end_unseen(request);
    }
    void complete(Request& request, tern_result_t result) {
        request.state.result = static_cast<std::int8_t>(result);
        complete(request);
    }

    // The program's own complete requests, oldest first.
    RequestList& completed() { return completed_; }
    Request* oldest_completed() { return completed_.empty() ? nullptr : &completed_.front(); }

    void retire(Request& request) {
        if (request.state.owner == Owner::program) unlink(request);
        request.state.stage = Stage::retired;
        release(request);
    }

    // Keeps a request out of reach of other threads, which may take anything on the completed queue.
    static void hide(Request& request) {
        if (request.complete()) unlink(request);
        request.state.owner = Owner::blocking_call;
    }

    void detach(Request& request) {
        if (request.complete()) {
            unlink(request);
            return end_unseen(request);
        }
        request.state.owner = Owner::nobody;
    }
    void detach(Request& request, Heir heir) {
        heirs_.emplace(&request, std::move(heir));
        detach(request);
    }

    // The request is in no list.
    void release(Request& request) { pool_.release(request); }

    // Hears of a failure that the program has no handle to learn of.
    std::function<void(const Request&)> on_unseen_failure;

private:
    [[gnu::noinline]] void end_unseen(Request& request) {
        if (const auto heir = heirs_.extract(&request))
            heir.mapped()(request);
        else if (request.result() < 0 && on_unseen_failure)
            on_unseen_failure(request);
        release(request);
    }

    Pool<Request> pool_;
    RequestList completed_;
    std::unordered_map<Request*, Heir> heirs_;
};

} // namespace tern
