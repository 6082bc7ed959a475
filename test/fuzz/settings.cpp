// Any text, as any setting's value, is refused or else read as something that prints and reads back.
// As a name, it is found or refused as a setting.
#include "base/error.hpp"
#include "base/setting_types.hpp"

#include <array>
#include <cstdlib>

using namespace tern;

namespace {

void require(bool holds) {
    if (!holds) std::abort();
}

template <typename T>
void try_value(std::string_view text, std::string_view range) {
    const auto value = Syntax<T>::parse(trimmed(text), range);
    if (!value) return;
    const std::string printed = Syntax<T>::print(*value, range);
    const auto again = Syntax<T>::parse(trimmed(printed), range);
    require(again && Syntax<T>::print(*again, range) == printed);
}

void try_name(std::string_view text, std::string_view /*range*/) {
    static const Settings settings = Settings::defaults();
    try {
        static_cast<void>(settings.get(text));
    } catch (const Error& error) {
        require(error.result() == TERN_ERR_SETTING);
    }
}

struct Target {
    void (*attempt)(std::string_view text, std::string_view range);
    std::string_view range;
};

constexpr std::array targets{
    Target{try_name, ""},
#define TERN_SETTING(field, type, fallback, range, when, help) Target{try_value<type>, range},
#include "base/settings.def"
#undef TERN_SETTING
};

} // namespace

// The first byte picks the target.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
    if (size == 0) return 0;
    const Target& target = targets[data[0] % targets.size()];
    target.attempt({reinterpret_cast<const char*>(data) + 1, size - 1}, target.range);
    return 0;
}
