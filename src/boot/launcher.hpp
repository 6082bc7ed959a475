// What the environment says about the launcher that started this process.
#pragma once

#include <pmix_common.h>

namespace tern::boot {

// False for a process that runs alone. Throws TERN_ERR_LAUNCH, naming the fix, if it is one of several
// that were started with no PMIx server: each would take itself for the whole job.
bool launcher_serves_pmix();

// Joins the launcher's PMIx server, and leaves the program's signals, environment and children as they
// were. Throws TERN_ERR_LAUNCH with both ends' versions and what to try.
pmix_proc_t connect_to_launcher();

} // namespace tern::boot
