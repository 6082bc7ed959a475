#include "base/streaming_copy.hpp"
#include "unit.hpp"

#include <numeric>
#include <vector>

namespace {

using namespace tern;

TEST(a_streaming_copy_is_exact_at_any_alignment) {
    std::vector<std::uint8_t> source(6000);
    std::iota(source.begin(), source.end(), 1);
    for (const std::size_t length : {0, 1, 63, 64, 65, 200, 5003})
        for (std::size_t offset = 0; offset < 64; ++offset) {
            const Bytes from = std::as_bytes(std::span(source)).subspan(offset * 7 % 64, length);
            std::vector<std::byte> expected(length + 200);
            std::vector<std::byte> copied = expected;
            std::copy(from.begin(), from.end(), &expected[offset]);
            copy_past_cache(&copied[offset], from);
            CHECK(copied == expected);
        }
}

} // namespace
