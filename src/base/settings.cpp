#include "base/settings.hpp"

#include "base/error.hpp"
#include "base/setting_types.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <numeric>

namespace tern {
namespace {

enum class Change : std::uint8_t { at_open, live };

struct Row {
    std::string_view field;
    const char* fallback;
    std::string_view range;
    Change change;
    const char* help;
    bool (*assign)(Settings& settings, std::string_view text, std::string_view range);
    std::string (*print)(const Settings& settings, std::string_view range);
    std::string (*accepts)(std::string_view range);
};

template <typename T, T Settings::* Field>
bool assign_field(Settings& settings, std::string_view text, std::string_view range) {
    auto value = Syntax<T>::parse(text, range);
    if (value) settings.*Field = std::move(*value);
    return value.has_value();
}

template <typename T, T Settings::* Field>
std::string print_field(const Settings& settings, std::string_view range) {
    return Syntax<T>::print(settings.*Field, range);
}

constexpr auto rows = std::to_array<Row>({
#define TERN_SETTING(field, type, fallback, range, when, help)                                               \
    {#field,                                                                                                 \
     fallback,                                                                                               \
     range,                                                                                                  \
     Change::when,                                                                                           \
     help,                                                                                                   \
     assign_field<type, &Settings::field>,                                                                   \
     print_field<type, &Settings::field>,                                                                    \
     Syntax<type>::accepts},
#include "base/settings.def"
#undef TERN_SETTING
});

std::string name_of(const Row& row) {
    std::string name = "TERN_";
    for (const char letter : row.field)
        name += letter >= 'a' && letter <= 'z' ? static_cast<char>(letter - 'a' + 'A') : letter;
    return name;
}

std::string field_of(std::string_view name) {
    constexpr std::string_view prefix = "tern_";
    const std::string field = folded(name);
    return field.starts_with(prefix) ? field.substr(prefix.size()) : field;
}

const Row* find_row(std::string_view name) {
    const auto* row = std::ranges::find(rows, std::string_view(field_of(name)), &Row::field);
    return row == rows.end() ? nullptr : row;
}

// Levenshtein's distance.
std::size_t edits_between(std::string_view from, std::string_view to) {
    std::vector<std::size_t> costs(to.size() + 1);
    std::iota(costs.begin(), costs.end(), 0);
    for (const char letter : from) {
        std::size_t diagonal = costs[0]++;
        for (std::size_t i = 1; i < costs.size(); ++i) {
            const std::size_t replace = diagonal + (letter == to[i - 1] ? 0 : 1);
            diagonal = costs[i];
            costs[i] = std::min({replace, costs[i] + 1, costs[i - 1] + 1});
        }
    }
    return costs.back();
}

std::string describe_unknown(std::string_view name) {
    const std::string typed = field_of(name);
    const Row& nearest = *std::ranges::min_element(rows, {}, [&](const Row& row) {
        // A name with a word added or left out, such as LOG_LEVEL, is nearer than its length suggests.
        const bool nested = typed.contains(row.field) || row.field.contains(typed);
        const std::size_t edits = edits_between(typed, row.field);
        return std::pair(nested ? std::min<std::size_t>(edits, 2) : edits, edits);
    });
    return fmt::format("{} is not a setting; the nearest is {}", trimmed(name), name_of(nearest));
}

const Row& row_named(std::string_view name) {
    const Row* row = find_row(name);
    if (row == nullptr) fail(TERN_ERR_SETTING, "{}", describe_unknown(name));
    return *row;
}

// An empty value asks for the default.
void assign(Settings& settings, const Row& row, std::string_view typed) {
    const std::string_view value = trimmed(typed).empty() ? row.fallback : trimmed(typed);
    if (!row.assign(settings, value, row.range))
        fail(TERN_ERR_SETTING, "{} cannot be \"{}\": it accepts {}", name_of(row), value,
             row.accepts(row.range));
}

struct Variable {
    std::string_view name;
    std::string_view value;
};

// Those that begin with TERN_ in any case. A name in capitals comes after its other spellings, and so wins.
std::vector<Variable> variables() {
    std::vector<Variable> found;
    for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
        const std::string_view text = *entry;
        const std::size_t sign = text.find('=');
        if (sign != std::string_view::npos && folded(text.substr(0, 5)) == "tern_")
            found.push_back({text.substr(0, sign), text.substr(sign + 1)});
    }
    std::ranges::sort(found, std::greater(), &Variable::name);
    return found;
}

} // namespace

Settings Settings::defaults() {
    Settings settings;
    for (const Row& row : rows) assign(settings, row, row.fallback);
    return settings;
}

Settings Settings::load(const char* const* options) {
    std::vector<std::string> refusals;
    Settings settings = load(options, refusals);
    if (refusals.empty()) return settings;

    std::string all;
    for (const auto& refusal : refusals) all += (all.empty() ? "" : "; ") + refusal;
    throw Error(TERN_ERR_SETTING, all);
}

Settings Settings::load(const char* const* options, std::vector<std::string>& refusals) {
    // Only the value that wins is parsed, so an option can override a bad variable.
    std::array<std::string_view, rows.size()> values{};
    const auto value_of = [&](const Row& row) -> auto& {
        return values[static_cast<std::size_t>(&row - rows.data())];
    };

    for (const auto& [name, value] : variables())
        if (const Row* row = find_row(name)) value_of(*row) = value;
    for (; options != nullptr && *options != nullptr; ++options) {
        const std::string_view option = *options;
        const std::size_t sign = option.find('=');
        if (sign == std::string_view::npos)
            fail(TERN_ERR_SETTING, "the option \"{}\" is not of the form TERN_NAME=value", option);
        value_of(row_named(option.substr(0, sign))) = option.substr(sign + 1);
    }

    Settings settings = defaults();
    for (const Row& row : rows) {
        try {
            if (!value_of(row).empty()) assign(settings, row, value_of(row));
        } catch (const Error& error) {
            refusals.emplace_back(error.what());
        }
    }
    return settings;
}

std::string Settings::get(std::string_view name) const {
    const Row& row = row_named(name);
    return row.print(*this, row.range);
}

void Settings::set(std::string_view name, std::string_view value) {
    const Row& row = row_named(name);
    if (row.change != Change::live)
        fail(TERN_ERR_SETTING,
             "{} is fixed once the endpoint is open: set it in the environment, or give it to "
             "tern_init or tern_open",
             name_of(row));
    assign(*this, row, value);
}

bool Settings::allows(Transport transport) const {
    return transport == Transport::self || std::ranges::contains(transports, transport);
}

std::vector<SettingDescription> describe_settings() {
    const Settings defaults = Settings::defaults();
    std::vector<SettingDescription> descriptions;
    descriptions.reserve(rows.size());
    for (const Row& row : rows)
        descriptions.push_back({name_of(row), row.print(defaults, row.range), row.accepts(row.range),
                                row.help, row.change == Change::live});
    return descriptions;
}

std::vector<std::string> unknown_setting_warnings() {
    std::vector<std::string> warnings;
    for (const auto& variable : variables())
        if (variable.name.starts_with("TERN_") && find_row(variable.name) == nullptr)
            warnings.push_back(describe_unknown(variable.name));
    return warnings;
}

} // namespace tern
