// An owned hwloc bitmap.
#pragma once

#include <hwloc.h>
#include <sched.h>

#include <array>
#include <memory>

namespace tern::boot {

struct FreeBitmap {
    void operator()(hwloc_bitmap_t bitmap) const { hwloc_bitmap_free(bitmap); }
};
using CpuSet = std::unique_ptr<hwloc_bitmap_s, FreeBitmap>;

// A set as the kernel takes it, for as many processors as Linux supports.
using AffinityMask = std::array<unsigned long, 8192 / 64>;

// Where the calling thread may run. Unlike hwloc_get_cpubind, it needs no topology.
inline CpuSet own_cpus() {
    AffinityMask mask{};
    sched_getaffinity(0, sizeof mask, reinterpret_cast<cpu_set_t*>(mask.data()));
    CpuSet cpus(hwloc_bitmap_alloc());
    hwloc_bitmap_from_ulongs(cpus.get(), mask.size(), mask.data());
    return cpus;
}

} // namespace tern::boot
