#include "boot/locality.hpp"

#include "boot/cpu_set.hpp"
#include "unit.hpp"

#include <filesystem>
#include <fstream>

namespace {

namespace fs = std::filesystem;

// A sysfs with NUMA nodes 0, 2 and 3. This process runs on node 2, which shares a package with node 3.
struct Host {
    Host() {
        // The files' masks name processor 8000, which no real machine has, for every other node.
        const tern::boot::CpuSet own = tern::boot::own_cpus();
        here = mask(own.get());
        hwloc_bitmap_only(own.get(), 8000);
        elsewhere = mask(own.get());
        write("devices/system/node/online", "0,2-3");
        node(0, elsewhere, "10 32 32");
        node(2, here, "32 10 12");
        node(3, elsewhere, "32 12 10");
    }
    ~Host() { fs::remove_all(root); }

    static std::string mask(hwloc_const_bitmap_t cpus) {
        std::string words;
        for (int word = hwloc_bitmap_last(cpus) / 32; word >= 0; --word)
            words += fmt::format("{:08x}{}",
                                 hwloc_bitmap_to_ith_ulong(cpus, word / 2) >> word % 2 * 32 & 0xffffffff,
                                 word > 0 ? "," : "");
        return words;
    }
    void write(const std::string& path, const std::string& text) const {
        fs::create_directories((root / path).parent_path());
        std::ofstream(root / path) << text << '\n';
    }
    void node(int number, const std::string& cpus, const std::string& distances) const {
        write(fmt::format("devices/system/node/node{}/cpumap", number), cpus);
        write(fmt::format("devices/system/node/node{}/distance", number), distances);
    }
    void card(const std::string& folder, int node) const {
        write("class/" + folder + "/local_cpus", node == 2 ? here : elsewhere);
        write("class/" + folder + "/numa_node", std::to_string(node));
    }
    [[nodiscard]] unsigned distance(const std::string& device) const {
        return tern::boot::device_distances({device}, root).at(0);
    }

    fs::path root = fs::temp_directory_path() / fmt::format("tern-sysfs-{}", getpid());
    std::string here;
    std::string elsewhere;
};

} // namespace

TEST(the_own_node_is_nearest_and_then_the_own_package) {
    const Host host;
    host.card("infiniband/mlx5_0/device", 0);
    host.card("infiniband/mlx5_1/device", 2);
    host.card("infiniband/mlx5_2/device", 3);
    CHECK_LT(host.distance("mlx5_1"), host.distance("mlx5_2"));
    CHECK_LT(host.distance("mlx5_2"), host.distance("mlx5_0"));
    CHECK_EQ(host.distance("mlx5_0:1"), host.distance("mlx5_0"));
}

TEST(a_vlan_is_where_its_card_is) {
    const Host host;
    host.card("net/eth0/device", 0);
    host.card("net/eth0.7/lower_eth0/device", 0);
    CHECK_EQ(host.distance("eth0.7"), host.distance("eth0"));
}

TEST(a_device_with_no_place_is_between_near_and_far) {
    const Host host;
    host.card("net/near/device", 2);
    host.card("net/far/device", 3);
    CHECK_LT(host.distance("near"), host.distance("veth0"));
    CHECK_LT(host.distance("veth0"), host.distance("far"));
}
