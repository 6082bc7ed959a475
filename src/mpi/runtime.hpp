// The process's one endpoint, which exists from MPI_Init to MPI_Finalize.
#pragma once

#include <tern/tern.h>

#include <string>

namespace tern::mpi {

[[gnu::visibility("hidden")]] extern tern_endpoint_t* endpoint;

// Throws before MPI_Init and after MPI_Finalize.
void require_running();

bool is_finalizing();

bool is_on_this_host(int peer);
bool shares_memory(int peer); // whether its messages go that way, or it is this process

[[noreturn]] void abort_job(int status, const std::string& reason);

} // namespace tern::mpi
