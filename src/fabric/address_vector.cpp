#include "fabric/address_vector.hpp"

#include <algorithm>
#include <cstdio>
#include <span>
#include <string_view>

namespace tern::fabric {

void PeerMap::add(fi_addr_t index, const tern_address_t& address) {
    int peer = no_peer;
    check(tern_add_peer(endpoint_, &address, &peer));
    const auto position = static_cast<std::size_t>(peer);
    if (index >= peers_.size()) peers_.resize(index + 1, no_peer);
    if (position >= indexes_.size()) indexes_.resize(position + 1, FI_ADDR_NOTAVAIL);
    peers_[index] = peer;
    if (indexes_[position] == FI_ADDR_NOTAVAIL) indexes_[position] = index;
}

void PeerMap::remove(fi_addr_t index) {
    if (index >= peers_.size()) return;
    const int peer = std::exchange(peers_[index], no_peer);
    if (index_of(peer) == index) indexes_[static_cast<std::size_t>(peer)] = FI_ADDR_NOTAVAIL;
}

AddressVector::AddressVector(Domain& domain, fi_av_attr& attributes, void* context)
    : Resource(domain, FI_CLASS_AV, context) {
    if (attributes.name) refuse(FI_ENOSYS, "an address vector cannot be shared between processes");
    if (attributes.flags & ~FI_SYMMETRIC) refuse(FI_ENOSYS, "an address vector takes only FI_SYMMETRIC");
    if (attributes.type > FI_AV_TABLE) refuse(FI_EINVAL, "that is no type of address vector");
    if (attributes.type == FI_AV_UNSPEC) attributes.type = FI_AV_TABLE;
    static constinit auto table = [] {
        auto calls = unsupported<fi_ops_av>();
        calls.insert = serialized<&AddressVector::insert>;
        calls.remove = serialized<&AddressVector::remove>;
        calls.lookup = serialized<&AddressVector::look_up>;
        calls.straddr = direct<&AddressVector::print>;
        return calls;
    }();
    ops = &table;
}

void AddressVector::attach(PeerMap& map) {
    for (fi_addr_t index = 0; index < addresses_.size(); ++index)
        if (!vacant_.contains(index)) map.add(index, addresses_[index]);
    maps_.push_back(&map);
}

int AddressVector::insert(const void* addresses, std::size_t count, fi_addr_t* indexes, std::uint64_t flags,
                          void* context) {
    if (flags & ~(FI_MORE | FI_SYNC_ERR))
        refuse(FI_EBADFLAGS, "insertion takes only FI_MORE and FI_SYNC_ERR");
    if (count > 0 && addresses == nullptr) refuse(FI_EINVAL, "there are no addresses to insert");
    int* const errors = flags & FI_SYNC_ERR ? static_cast<int*>(context) : nullptr;
    int inserted = 0;
    for (std::size_t i = 0; i < count; ++i) {
        fi_addr_t index = FI_ADDR_NOTAVAIL;
        int error = 0;
        try {
            index = insert_one(static_cast<const tern_address_t*>(addresses)[i]);
            ++inserted;
        } catch (const Failure& failure) {
            error = failure.code;
        }
        if (indexes) indexes[i] = index;
        if (errors) errors[i] = error;
    }
    return inserted;
}

fi_addr_t AddressVector::insert_one(const tern_address_t& address) {
    fi_addr_t index = addresses_.size();
    if (vacant_.empty()) {
        addresses_.push_back(address);
    } else {
        index = vacant_.extract(vacant_.begin()).value();
        addresses_[index] = address;
    }
    try {
        for (PeerMap* map : maps_) map->add(index, address);
    } catch (...) {
        remove_one(index);
        throw;
    }
    return index;
}

int AddressVector::remove(const fi_addr_t* indexes, std::size_t count, std::uint64_t flags) {
    if (flags != 0) refuse(FI_EBADFLAGS, "removal takes no flags");
    for (const fi_addr_t index : std::span(indexes, count)) require_present(index);
    for (const fi_addr_t index : std::span(indexes, count)) remove_one(index);
    return 0;
}

void AddressVector::remove_one(fi_addr_t index) {
    vacant_.insert(index);
    for (PeerMap* map : maps_) map->remove(index);
}

void AddressVector::require_present(fi_addr_t index) const {
    if (index >= addresses_.size() || vacant_.contains(index))
        refuse(FI_EINVAL, "address {} is not in the address vector", index);
}

int AddressVector::look_up(fi_addr_t index, void* address, std::size_t* length) {
    require_present(index);
    copy_out(addresses_[index], address, length);
    return 0;
}

// Prints a digest, since such text ends up in logs and an address holds its endpoint's key.
const char* AddressVector::print(const void* address, char* text, std::size_t* length) {
    const std::string_view bytes(static_cast<const char*>(address), sizeof(tern_address_t));
    const auto digest = static_cast<std::uint32_t>(std::hash<std::string_view>{}(bytes));
    *length = static_cast<std::size_t>(std::snprintf(text, *length, "tern://%08x", digest)) + 1;
    return text;
}

bool copy_out(const tern_address_t& address, void* destination, std::size_t* length) {
    const std::size_t room = std::exchange(*length, sizeof address);
    std::copy_n(address.bytes, std::min(room, sizeof address), static_cast<unsigned char*>(destination));
    return room >= sizeof address;
}

} // namespace tern::fabric
