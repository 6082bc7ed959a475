// Every peer's address, by number, and the number of every address.
#pragma once

#include "base/address.hpp"

#include <memory>
#include <optional>
#include <vector>

namespace tern {

class Directory {
public:
    explicit Directory(std::size_t expected_size);
    ~Directory();

    [[nodiscard]] std::size_t size() const { return addresses_.size(); }
    // The reference lasts until the next addition.
    const Address& operator[](PeerId peer) const { return addresses_[static_cast<std::size_t>(peer)]; }

    [[nodiscard]] std::optional<PeerId> find(EndpointId id) const;
    // The address is not yet known.
    PeerId add(const Address& address);

private:
    struct Numbers;

    std::vector<Address> addresses_;
    std::unique_ptr<Numbers> numbers_;
};

} // namespace tern
