// Any text, as any setting's value, is refused by name or else read as something that prints and reads back.
#include "base/settings.hpp"

#include "base/error.hpp"

#include <array>
#include <cstdlib>

namespace {

std::string read_back(const std::string& name, const std::string& value) {
    const std::string option = name + "=" + value;
    return tern::Settings::load(std::array<const char*, 2>{option.c_str()}.data()).get(name);
}

void require(bool holds) {
    if (!holds) std::abort();
}

} // namespace

// The first byte picks the setting; one choice in each cycle takes the rest as a name.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
    static const auto settings = tern::describe_settings();
    if (size == 0) return 0;
    const std::size_t index = data[0] % (settings.size() + 1);
    const std::string text(data + 1, data + size);
    const bool as_name = index == settings.size();
    const std::string& name = as_name ? text : settings[index].name;

    std::string printed;
    try {
        printed = read_back(name, as_name ? "" : text);
    } catch (const tern::Error& error) {
        require(error.result() == TERN_ERR_SETTING);
        require(as_name || std::string_view(error.what()).starts_with(name));
        return 0;
    }
    require(read_back(name, printed) == printed);
    return 0;
}
