// What libfabric finds when it loads libtern-fi.so.
#include "fabric/domain.hpp"
#include "fabric/info.hpp"

#include <algorithm>
#include <cstdlib>

namespace tern::fabric {
namespace {

// libfabric passes over a provider whose API is older than the one a program asks for. Whatever was added
// between 1.17 and this version is either declined by getinfo or guarded by the size of a table, so a
// provider built against any of them serves programs built against any other.
constexpr std::uint32_t newest_known_api = FI_VERSION(2, 6);

std::uint32_t own_version() {
    char* dot = nullptr;
    const unsigned long major = std::strtoul(tern_version(), &dot, 10);
    return static_cast<std::uint32_t>(FI_VERSION(major, std::strtoul(dot + 1, nullptr, 10)));
}

int open_fabric(fi_fabric_attr* /*attributes*/, fid_fabric** fabric, void* context) noexcept {
    *fabric = new (std::nothrow) Fabric(context);
    return *fabric ? 0 : -FI_ENOMEM;
}

} // namespace

fi_provider provider{
    .fi_version = std::max<std::uint32_t>(newest_known_api, FI_VERSION(FI_MAJOR_VERSION, FI_MINOR_VERSION)),
    .name = provider_name,
    .getinfo = &get_info,
    .fabric = &open_fabric,
    .cleanup = [] {},
};

} // namespace tern::fabric

extern "C" [[gnu::visibility("default")]] fi_provider* fi_prov_ini() {
    tern::fabric::provider.version = tern::fabric::own_version();
    return &tern::fabric::provider;
}
