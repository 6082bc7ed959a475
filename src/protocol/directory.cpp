#include "protocol/directory.hpp"

#include <boost/unordered/unordered_flat_set.hpp>

namespace tern {
namespace {

// Hashes and compares a number by its address, so that the set holds four bytes a peer.
struct ById {
    using is_transparent = void;

    [[nodiscard]] EndpointId id(PeerId peer) const { return (*directory)[peer].id(); }
    static EndpointId id(EndpointId id) { return id; }

    std::size_t operator()(auto key) const { return static_cast<std::size_t>(id(key)); }
    bool operator()(auto left, auto right) const { return id(left) == id(right); }

    const Directory* directory;
};

} // namespace

struct Directory::Numbers {
    boost::unordered_flat_set<PeerId, ById, ById> set;
};

Directory::Directory(std::size_t expected_size)
    : numbers_(new Numbers{decltype(Numbers::set)(expected_size, ById{this}, ById{this})}) {
    addresses_.reserve(expected_size);
}

Directory::~Directory() = default;

std::optional<PeerId> Directory::find(EndpointId id) const {
    const auto found = numbers_->set.find(id);
    return found == numbers_->set.end() ? std::nullopt : std::optional(*found);
}

PeerId Directory::add(const Address& address) {
    const PeerId peer{static_cast<std::uint32_t>(size())};
    addresses_.push_back(address);
    numbers_->set.insert(peer);
    return peer;
}

} // namespace tern
