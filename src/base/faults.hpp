// The value of TERN_FAULTS: what to do, on purpose, to the datagrams that an endpoint sends.
#pragma once

#include "base/clock.hpp"

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tern {

struct Faults {
    // Datagrams by the order in which a link is given them, from 1.
    struct Span {
        std::uint64_t first;
        std::uint64_t last;
    };

    double loss = 0;
    double duplicate = 0;
    double reorder = 0;
    Duration delay{};
    std::uint64_t seed = 0;
    std::uint64_t mtu = 0; // longer datagrams are dropped; 0 for no limit
    std::vector<Span> drop;
    std::optional<std::uint64_t> rail; // the only one that suffers

    static std::optional<Faults> parse(std::string_view text);
    [[nodiscard]] std::string print() const;

    [[nodiscard]] bool any() const {
        return loss > 0 || duplicate > 0 || reorder > 0 || delay > 0ns || mtu > 0 || !drop.empty();
    }
};

} // namespace tern
