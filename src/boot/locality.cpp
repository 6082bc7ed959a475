#include "boot/locality.hpp"

#include "boot/cpu_set.hpp"

#include <fmt/core.h>
#include <glob.h>
#include <hwloc/linux.h>

#include <cstdio>
#include <optional>

namespace tern::boot {
namespace {

// The firmware rates a NUMA node's distance to itself as 10, and to others from 11 up.
constexpr unsigned local = 10;
constexpr unsigned unknown = 11;
constexpr unsigned remote = 20;

std::vector<std::string> matching(const std::string& pattern) {
    glob_t found{};
    glob(pattern.c_str(), 0, nullptr, &found);
    std::vector<std::string> paths(found.gl_pathv, found.gl_pathv + found.gl_pathc);
    globfree(&found);
    return paths;
}

std::string contents(const std::string& path) {
    std::array<char, 4096> text{};
    if (std::FILE* const file = std::fopen(path.c_str(), "re")) {
        text[std::fread(text.data(), 1, text.size() - 1, file)] = '\0';
        std::fclose(file);
    }
    return text.data();
}

// The PCI function behind a device: its own, that of its virtio bus, or that under a VLAN or bond.
std::optional<std::string> pci_folder(const std::string& sysfs, const std::string& name) {
    for (const char* kind : {"infiniband", "net"})
        for (const char* way : {"device", "device/..", "lower_*/device", "lower_*/lower_*/device"})
            for (const std::string& file :
                 matching(fmt::format("{}/class/{}/{}/{}/local_cpus", sysfs, kind, name, way)))
                return file.substr(0, file.rfind('/'));
    return std::nullopt;
}

// From a node to the nearest that holds one of `cpus`. Its row has an entry for each node that is online.
unsigned numa_distance(const std::string& sysfs, int from, const CpuSet& cpus) {
    const std::string nodes = sysfs + "/devices/system/node";
    const CpuSet online(hwloc_bitmap_alloc());
    const CpuSet held(hwloc_bitmap_alloc());
    std::string list = contents(nodes + "/online");
    list.erase(list.find_last_not_of('\n') + 1);
    hwloc_bitmap_list_sscanf(online.get(), list.c_str());

    std::string row = contents(fmt::format("{}/node{}/distance", nodes, from));
    char* entry = row.data();
    std::optional<unsigned> least;
    for (int node = -1; (node = hwloc_bitmap_next(online.get(), node)) >= 0;) {
        const auto distance = static_cast<unsigned>(std::strtoul(entry, &entry, 10));
        const std::string cpumap = fmt::format("{}/node{}/cpumap", nodes, node);
        if (distance != 0 && hwloc_linux_read_path_as_cpumask(cpumap.c_str(), held.get()) == 0 &&
            hwloc_bitmap_intersects(held.get(), cpus.get()))
            least = std::min(least.value_or(distance), distance);
    }
    return least.value_or(remote);
}

unsigned distance_to(const std::string& sysfs, const std::string& device, const CpuSet& cpus) {
    const std::optional<std::string> pci = pci_folder(sysfs, device.substr(0, device.find(':')));
    const CpuSet near(hwloc_bitmap_alloc());
    if (!pci || hwloc_linux_read_path_as_cpumask((*pci + "/local_cpus").c_str(), near.get()) != 0)
        return unknown;
    if (hwloc_bitmap_isincluded(cpus.get(), near.get())) return local;
    if (hwloc_bitmap_intersects(cpus.get(), near.get()) || hwloc_bitmap_iszero(near.get())) return unknown;
    return unknown - local + numa_distance(sysfs, std::atoi(contents(*pci + "/numa_node").c_str()), cpus);
}

} // namespace

std::vector<unsigned> device_distances(const std::vector<std::string>& devices, const std::string& sysfs) {
    const CpuSet cpus = own_cpus();
    std::vector<unsigned> distances;
    distances.reserve(devices.size());
    for (const std::string& device : devices) distances.push_back(distance_to(sysfs, device, cpus));
    return distances;
}

} // namespace tern::boot
