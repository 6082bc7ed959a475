// Which processors each rank runs on.
#pragma once

#include "boot/cpu_set.hpp"
#include "tools/ternrun/options.hpp"

namespace tern::run {

// The part of this host that ternrun itself may run on.
class Machine {
public:
    Machine();

    [[nodiscard]] hwloc_topology_t topology() const { return topology_.get(); }

    // How many ranks fill it.
    [[nodiscard]] unsigned capacity(const Options& options) const;

    // For each rank its processors, or null to leave it unbound.
    [[nodiscard]] std::vector<boot::CpuSet> place(const Options& options) const;

private:
    [[nodiscard]] std::vector<hwloc_obj_t> parts(Level level) const;
    [[nodiscard]] std::vector<hwloc_obj_t> in_dealing_order(Level unit, Level group, unsigned width) const;

    struct Destroy {
        void operator()(hwloc_topology_t topology) const { hwloc_topology_destroy(topology); }
    };
    std::unique_ptr<hwloc_topology, Destroy> topology_;
};

// "0-3,8".
std::string cpu_list(const boot::CpuSet& cpus);

} // namespace tern::run
