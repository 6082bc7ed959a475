#include "tools/ternrun/placement.hpp"

#include "base/error.hpp"

#include <algorithm>
#include <cstdlib>
#include <utility>

namespace tern::run {
namespace {

hwloc_obj_type_t type_of(Level level) {
    constexpr std::array types{HWLOC_OBJ_MACHINE, HWLOC_OBJ_PU,       HWLOC_OBJ_CORE,   HWLOC_OBJ_L2CACHE,
                               HWLOC_OBJ_L3CACHE, HWLOC_OBJ_NUMANODE, HWLOC_OBJ_PACKAGE};
    return types[std::to_underlying(level)];
}

// A rank's threads would otherwise all share one core.
unsigned width_of_rank(const Options& options) {
    if (options.cpus_per_rank) return *options.cpus_per_rank;
    constexpr std::string_view assignment = "OMP_NUM_THREADS=";
    const char* const inherited = std::getenv("OMP_NUM_THREADS");
    long widest = 1;
    for (const Program& program : options.programs) {
        const char* threads = inherited;
        for (const std::string& variable : program.variables)
            if (variable.starts_with(assignment)) threads = variable.c_str() + assignment.size();
        if (threads != nullptr) widest = std::max(widest, std::strtol(threads, nullptr, 10));
    }
    return static_cast<unsigned>(std::min<long>(widest, Options::most_ranks));
}

} // namespace

Machine::Machine() {
    // Plugins are for GPUs, PCI and XML, and loading them takes longer than the rest of a launch.
    setenv("HWLOC_PLUGINS_PATH", "", 1);
    hwloc_topology_t topology = nullptr;
    checked(hwloc_topology_init(&topology), "start hwloc");
    topology_.reset(topology);
    // This component visits every core in turn, to learn what Linux has already told.
    hwloc_topology_set_components(topology, HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST, "x86");
    checked(hwloc_topology_load(topology), "read this host's topology");
    if (hwloc_topology_is_thissystem(topology) != 0)
        checked(hwloc_topology_restrict(topology, boot::own_cpus().get(), 0), "find the usable cores");
}

// Where the host has no such level, the nearest that it has.
std::vector<hwloc_obj_t> Machine::parts(Level level) const {
    const int depth = level == Level::core ? hwloc_get_type_or_below_depth(topology(), HWLOC_OBJ_CORE)
                                           : hwloc_get_type_or_above_depth(topology(), type_of(level));
    std::vector<hwloc_obj_t> found;
    for (hwloc_obj_t part = nullptr;
         (part = hwloc_get_next_obj_by_depth(topology(), depth, part)) != nullptr;)
        if (hwloc_bitmap_iszero(part->cpuset) == 0) found.push_back(part);
    return found;
}

// Every unit once: `width` from the first group, as many from the next, and so on round.
std::vector<hwloc_obj_t> Machine::in_dealing_order(Level unit, Level group, unsigned width) const {
    const std::vector<hwloc_obj_t> groups = parts(group);
    std::vector<hwloc_obj_t> units = parts(unit);
    std::vector<unsigned> taken(groups.size() + 1);
    std::vector<unsigned> round(units.back()->logical_index + 1);
    for (hwloc_obj_t part : units) {
        const auto holder = std::ranges::find_if(groups, [&](hwloc_obj_t candidate) {
            return hwloc_bitmap_intersects(candidate->cpuset, part->cpuset) != 0;
        });
        round[part->logical_index] = taken[holder - groups.begin()]++ / width;
    }
    std::ranges::stable_sort(units, {}, [&](hwloc_obj_t part) { return round[part->logical_index]; });
    return units;
}

unsigned Machine::capacity(const Options& options) const {
    const bool by_thread = options.bind_to == Level::hwthread || options.map_by == Level::hwthread;
    const auto units = static_cast<unsigned>(parts(by_thread ? Level::hwthread : Level::core).size());
    return std::max(1U, units / width_of_rank(options));
}

std::vector<boot::CpuSet> Machine::place(const Options& options) const {
    std::vector<boot::CpuSet> places(options.ranks());
    const unsigned width = width_of_rank(options);
    const std::size_t needed = places.size() * width;

    // Unasked, it binds only where that can help: several ranks, each with processors of its own.
    Level level = Level::none;
    if (options.bind_to)
        level = *options.bind_to;
    else if (places.size() == 1 && !options.cpus_per_rank)
        level = Level::none;
    else if (needed <= parts(Level::core).size() && options.map_by != Level::hwthread)
        level = Level::core;
    else if (needed <= parts(Level::hwthread).size())
        level = Level::hwthread;
    if (level == Level::none) return places;

    const Level unit = level == Level::hwthread ? Level::hwthread : Level::core;
    const Level group = options.map_by.value_or(level > Level::core ? level : Level::none);
    const std::vector<hwloc_obj_t> units = in_dealing_order(unit, group > unit ? group : Level::none, width);
    const std::vector<hwloc_obj_t> targets = parts(level);
    std::size_t next = 0;
    for (boot::CpuSet& place : places) {
        place.reset(hwloc_bitmap_alloc());
        for (unsigned held = 0; held < width; ++held) {
            hwloc_obj_t part = units[next++ % units.size()];
            for (hwloc_obj_t target : targets)
                if (hwloc_bitmap_intersects(target->cpuset, part->cpuset) != 0)
                    hwloc_bitmap_or(place.get(), place.get(), target->cpuset);
        }
    }
    return places;
}

std::string cpu_list(const boot::CpuSet& cpus) {
    std::string list(hwloc_bitmap_list_snprintf(nullptr, 0, cpus.get()), '\0');
    hwloc_bitmap_list_snprintf(list.data(), list.size() + 1, cpus.get());
    return list;
}

} // namespace tern::run
