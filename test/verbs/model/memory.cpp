// Protection domains, memory regions and address handles.
#include "objects.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <string_view>

namespace model {
namespace {

constexpr unsigned remote_access = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ;

// The pages that a range touches.
std::span<std::byte> pages_of(void* start, std::size_t length) {
    const std::size_t lead = reinterpret_cast<std::uintptr_t>(start) % 4096;
    return {static_cast<std::byte*>(start) - lead, lead + length};
}

bool names(const Segments& segments, std::uint32_t key) {
    return std::ranges::count(segments.all(), key, &ibv_sge::lkey) != 0;
}

bool in_use(std::uint32_t key) {
    for (const auto& [index, pair] : own_pairs()) {
        for (const Send& send : pair->sends)
            if (names(send.segments, key)) return true;
        const Pair& shared = pair->shared();
        for (std::uint64_t i = shared.receives_taken; i != shared.receives_posted; ++i)
            if (names(shared.receives.at(i % shared.attributes.cap.max_recv_wr).segments, key)) return true;
    }
    return false;
}

} // namespace

const char* fault_in(const Adapter& adapter, const ibv_ah_attr& address) {
    if (address.port_num - 1U >= adapter.ports.size()) return "an address names no port";
    const Port& port = adapter.ports.at(address.port_num - 1U);
    if (address.is_global == 0 && (adapter.profile != Profile::infiniband || port.needs_route_header))
        return "an address lacks the global route header";
    if (address.is_global != 0 && (address.grh.sgid_index >= port.gids.size() ||
                                   port.gids.at(address.grh.sgid_index).gid.global.interface_id == 0))
        return "an address names an empty GID slot";
    if (adapter.profile == Profile::infiniband && address.dlid == 0) return "an address lacks the LID";
    if (address.src_path_bits >> port.lmc != 0) return "an address has more path bits than the LMC allows";
    if (address.sl > (adapter.profile == Profile::roce ? 7 : 15))
        return "an address has no such service level";
    return nullptr;
}

// Only the ends, which is enough to notice a buffer that has been used again.
std::size_t digest_of(const Segments& segments) {
    std::size_t digest = 0;
    for (const ibv_sge& segment : segments.all()) {
        const std::string_view bytes(reinterpret_cast<const char*>(segment.addr), segment.length);
        const std::size_t part = std::min<std::size_t>(bytes.size(), 64);
        for (const std::string_view end : {bytes.substr(0, part), bytes.substr(bytes.size() - part)})
            digest = digest * 31 + std::hash<std::string_view>()(end);
    }
    return digest;
}

} // namespace model

using namespace model;

MODEL_EXPORT ibv_pd* ibv_alloc_pd(ibv_context* context) {
    const Lock lock;
    ++Device::of(context).children;
    return new Domain{{context}};
}

MODEL_EXPORT int ibv_dealloc_pd(ibv_pd* handle) {
    const Lock lock;
    auto* domain = static_cast<Domain*>(handle);
    if (domain->children != 0) return violation(EBUSY, "a protection domain was freed before its objects");
    --Device::of(domain->context).children;
    delete domain;
    return 0;
}

MODEL_EXPORT ibv_mr*(ibv_reg_mr)(ibv_pd * domain, void* start, std::size_t length, int flags) {
    const Lock lock;
    const auto access = static_cast<unsigned>(flags);
    const bool writable = (access & IBV_ACCESS_LOCAL_WRITE) != 0;
    if (length == 0) return refusal("an empty region");
    if ((access & IBV_ACCESS_REMOTE_WRITE) != 0 && !writable)
        return refusal("remote write needs local write");

    const Device& device = Device::of(domain->context);
    const std::span<std::byte> pages = pages_of(start, length);
    if (device.lock_memory(pages.size()) != 0) return nullptr;
    if (::madvise(pages.data(), pages.size(), writable ? MADV_POPULATE_WRITE : MADV_POPULATE_READ) != 0) {
        device.unlock_memory(pages.size());
        errno = EFAULT;
        return nullptr;
    }
    const unsigned index = claim_slot(fabric().keys);
    const auto key = static_cast<std::uint32_t>(++fabric().serial * fabric().keys.size() + index);
    fabric().keys.at(index) = {true,   key,   domain, device.opening, reinterpret_cast<std::uintptr_t>(start),
                               length, access};
    ++conditions().registrations;
    if ((access & remote_access) != 0) ++conditions().remote_keys;
    ++static_cast<Domain*>(domain)->children;
    return new ibv_mr{domain->context, domain, start, length, index, key, key};
}

MODEL_EXPORT int ibv_dereg_mr(ibv_mr* region) {
    const Lock lock;
    if (in_use(region->lkey)) return violation(EBUSY, "a region was released while work still names it");
    Key& key = fabric().keys.at(region->handle);
    key.used = false;
    if ((key.access & remote_access) != 0) --conditions().remote_keys;
    Device::of(region->context).unlock_memory(pages_of(region->addr, region->length).size());
    --static_cast<Domain*>(region->pd)->children;
    delete region;
    return 0;
}

MODEL_EXPORT ibv_ah* ibv_create_ah(ibv_pd* domain, ibv_ah_attr* address) {
    const Lock lock;
    Device& device = Device::of(domain->context);
    if (const char* fault = fault_in(device.adapter(), *address)) return refusal(fault);
    if (device.address_handles == device.adapter().most_address_handles)
        return refusal("too many address handles");
    ++device.address_handles;
    ++conditions().address_handles_made;
    ++static_cast<Domain*>(domain)->children;
    return new AddressHandle{{domain->context, domain}, *address};
}

MODEL_EXPORT int ibv_destroy_ah(ibv_ah* handle) {
    const Lock lock;
    for (const auto& [index, pair] : own_pairs())
        if (std::ranges::count(pair->sends, handle, &Send::handle) != 0)
            return violation(EBUSY, "an address handle was destroyed while a send still names it");
    --Device::of(handle->context).address_handles;
    --static_cast<Domain*>(handle->pd)->children;
    delete static_cast<AddressHandle*>(handle);
    return 0;
}
