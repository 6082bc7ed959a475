// Entry points for the calls in mpi_unsupported.h, so that programs which mention them link and load.
#include "mpi/entry.hpp"

namespace tern::mpi {
namespace {

// What `comm` means in a call that has no parameter of that name.
const MPI_Comm comm = MPI_COMM_SELF;

[[gnu::noinline]] int refuse(const char* call, MPI_Comm handle) {
    if (std::string_view(call).starts_with("MPI_T_")) return MPI_T_ERR_NOT_SUPPORTED;
    const auto body = [](MPI_Comm) {
        fail(MPI_ERR_UNSUPPORTED_OPERATION, "Tern has point-to-point calls and blocking collectives; {}",
             way_out);
    };
    return enter(call, body, handle);
}

} // namespace

#pragma GCC diagnostic ignored "-Wunused-parameter"
// clang-format off
#define REFUSED(name, parameters)                                                                            \
    MPI_EXPORT int PMPI_##name parameters { return refuse("MPI_" #name, comm); }                             \
    MPI_ALIAS(name)

#define TERN_CALL REFUSED
#define TERN_SIZED REFUSED
#define TERN_COUNT int
#define TERN_DISP int
#define TERN_BYTES MPI_Aint
#include <tern/mpi_unsupported.h>
#undef TERN_CALL
#undef TERN_SIZED
#undef TERN_COUNT
#undef TERN_DISP
#undef TERN_BYTES

#define TERN_CALL(name, parameters)
#define TERN_SIZED(name, parameters) REFUSED(name##_c, parameters)
#define TERN_COUNT MPI_Count
#define TERN_DISP MPI_Aint
#define TERN_BYTES MPI_Count
#include <tern/mpi_unsupported.h>
// clang-format on

} // namespace tern::mpi
