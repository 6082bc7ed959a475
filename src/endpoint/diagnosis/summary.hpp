// The summary that TERN_STATS prints, made from each rank's tally.
#pragma once

#include "base/settings.hpp"
#include "endpoint/diagnosis/meter.hpp"

#include <map>

namespace tern::diagnosis {

class Summary {
public:
    // Returns false if the bytes are no tally.
    bool add(PeerId rank, Bytes tally);
    [[nodiscard]] bool empty() const { return tallies_.empty(); }

    // It is not empty. `job_size` is 0 for an endpoint outside a job.
    [[nodiscard]] std::string describe(const Settings& settings, std::size_t job_size) const;

private:
    std::map<PeerId, Tally> tallies_;
};

} // namespace tern::diagnosis
