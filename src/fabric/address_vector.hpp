// The addresses of peers, by fi_addr_t. Indexes from 0 serve as both FI_AV_TABLE and FI_AV_MAP.
#pragma once

#include "fabric/domain.hpp"

#include <cstdint>
#include <set>
#include <vector>

namespace tern::fabric {

// One endpoint's translation between an address vector's indexes and Tern's peer numbers. They differ
// because Tern also numbers the peers that send before they are inserted, and never forgets one.
class PeerMap {
public:
    explicit PeerMap(tern_endpoint_t* endpoint) : endpoint_(endpoint) {}

    void add(fi_addr_t index, const tern_address_t& address);
    void remove(fi_addr_t index);

    [[nodiscard]] int peer_at(fi_addr_t index) const {
        if (index >= peers_.size() || peers_[index] == no_peer) [[unlikely]]
            refuse(FI_EINVAL, "address {} is not in the endpoint's address vector", index);
        return peers_[index];
    }

    [[nodiscard]] fi_addr_t index_of(int peer) const {
        const auto position = static_cast<std::size_t>(peer);
        return position < indexes_.size() ? indexes_[position] : FI_ADDR_NOTAVAIL;
    }

private:
    static constexpr int no_peer = -1;

    tern_endpoint_t* endpoint_;
    std::vector<int> peers_;
    std::vector<fi_addr_t> indexes_;
};

class AddressVector : public Resource<AddressVector, fid_av> {
public:
    AddressVector(Domain& domain, fi_av_attr& attributes, void* context);

    // Keeps the map in step with the vector until it is detached.
    void attach(PeerMap& map);
    void detach(PeerMap& map) { std::erase(maps_, &map); }

private:
    int insert(const void* addresses, std::size_t count, fi_addr_t* indexes, std::uint64_t flags,
               void* context);
    int remove(const fi_addr_t* indexes, std::size_t count, std::uint64_t flags);
    int look_up(fi_addr_t index, void* address, std::size_t* length);
    const char* print(const void* address, char* text, std::size_t* length);

    fi_addr_t insert_one(const tern_address_t& address);
    void remove_one(fi_addr_t index);
    void require_present(fi_addr_t index) const;

    std::vector<tern_address_t> addresses_;
    std::set<fi_addr_t> vacant_;
    std::vector<PeerMap*> maps_;
};

// Gives as much of the address as fits in `*length` bytes, and sets that to its whole length.
// Returns whether it all fitted.
bool copy_out(const tern_address_t& address, void* destination, std::size_t* length);

} // namespace tern::fabric
