// An MPI_Request is one of:
// - MPI_REQUEST_NULL;
// - ALREADY_SENT, for a send that was complete at once;
// - a native request, for any other send or receive of a contiguous buffer;
// - the address of a Request plus one, for the rest.
#pragma once

#include "mpi/transfer.hpp"

#include <functional>
#include <vector>

namespace tern::mpi {

#define ALREADY_SENT ((MPI_Request)0x182) // NOLINT: a macro, like the standard's handles, to be a constant

struct Request : Object<Request, MPI_Request, MPI_ERR_REQUEST> {
    static constexpr const char* noun = "request";
    static constexpr std::uintptr_t mark = 1;

    [[nodiscard]] static bool owns(MPI_Request handle) { return (number(handle) & mark) != 0; }

    [[nodiscard]] static Request& of(MPI_Request handle) {
        return from(reinterpret_cast<MPI_Request>(number(handle) - mark));
    }

    [[nodiscard]] static MPI_Request publish(std::unique_ptr<Request> request) {
        return reinterpret_cast<MPI_Request>(number(request.release()) + mark);
    }

    [[nodiscard]] Transfer* first_incomplete();
    bool poll(std::int64_t timeout);
    [[nodiscard]] Outcome outcome() const; // of the first transfer that failed, or else of the first

    bool active = true;
    std::vector<Transfer> transfers;
    std::function<void(Request&)> start; // only a persistent request has one
};

inline tern_request_t* native(MPI_Request handle) { return reinterpret_cast<tern_request_t*>(handle); }

// Lends the program's own handles to a native call.
inline tern_request_t** native(MPI_Request* handles) { return reinterpret_cast<tern_request_t**>(handles); }

} // namespace tern::mpi
