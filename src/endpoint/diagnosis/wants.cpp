#include "endpoint/diagnosis/wants.hpp"

#include "protocol/wording.hpp"

#include <algorithm>

namespace tern::diagnosis {
namespace {

constexpr std::size_t wants_listed = 4;
constexpr const char* next_line = "\n    ";

std::string describe_rank(PeerId rank) {
    return rank == any_source ? "any rank" : fmt::format("rank {}", static_cast<std::uint32_t>(rank));
}

std::string describe_length(std::size_t length) {
    return fmt::format("{} {}", length, length == 1 ? "byte" : "bytes");
}

// A mask that keeps one half of the tag is how a library asks for any tag within a context.
std::string describe_tags(const Pattern& pattern) {
    constexpr std::uint64_t lower_half = 0xffffffff;
    const std::uint64_t tag = pattern.tag & pattern.mask;
    if (pattern.mask == TERN_EXACT_TAG) return describe_tag(tag);
    if (pattern.mask == TERN_ANY_TAG) return "any tag";
    if (pattern.mask == ~lower_half) return fmt::format("any tag (context {:#x})", tag >> 32);
    return fmt::format("{} under mask {:#x}", describe_tag(tag), pattern.mask);
}

const char* why_it_waits(const Request& send, Protocol& protocol) {
    if (send.state.stage != Stage::awaiting) return "the way there is full";
    if (send.state.synchronous) return "synchronous";
    if (!send.state.rendezvous) return "awaits confirmation";
    const Transport transport = protocol.peer(send.peer).transport();
    if (!protocol.is_long(transport, send.length, send.state.owner))
        return "not buffered: its TERN_UNEXPECTED_MAX is used up";
    return transport <= Transport::shm ? "not buffered: see TERN_RNDV_SHM"
                                       : "not buffered: see TERN_RNDV_NET";
}

std::string describe(const Want& want, Protocol& protocol) {
    const std::string whom = describe_rank(want.pattern.source) + " with " + describe_tags(want.pattern);
    const Request* const request = want.request;
    if (request == nullptr) return "to probe a message from " + whom;
    if (request->state.role == Role::send)
        return fmt::format("to send {} to {} ({})", describe_length(request->length), whom,
                           why_it_waits(*request, protocol));
    if (request->state.stage == Stage::posted)
        return fmt::format("to receive up to {} from {}", describe_length(request->capacity), whom);
    return fmt::format("to receive {} from {} (matched, and on its way)", describe_length(request->length),
                       whom);
}

// Least if only the tag is wrong, and only by a little; then if only the source is.
auto distance(const Pattern& pattern, const Request& message) {
    const std::uint64_t wanted = pattern.tag & pattern.mask;
    const std::uint64_t found = message.tag & pattern.mask;
    const bool wrong_source = pattern.source != any_source && pattern.source != message.peer;
    return std::pair(wrong_source, std::max(wanted, found) - std::min(wanted, found));
}

std::string describe_nearest(std::span<const Want> wants, UnexpectedQueue& messages) {
    if (messages.size() == 0) return "";
    const auto nearest = std::ranges::min_element(messages, {}, [wants](const Request& message) {
        auto least = std::pair(true, std::numeric_limits<std::uint64_t>::max());
        for (const Want& want : wants) least = std::min(least, distance(want.pattern, message));
        return least;
    });
    return fmt::format("{}nearest unmatched message{}: {} from {} with {}", next_line,
                       messages.size() > 1 ? fmt::format(" of {}", messages.size()) : "",
                       describe_length(nearest->length), describe_rank(nearest->peer),
                       describe_tag(nearest->tag));
}

} // namespace

std::vector<Want> wants_of(const Purpose& purpose, Protocol& protocol) {
    std::vector<Want> wants;
    const auto add = [&wants](const Request& request) {
        if (request.complete() || request.state.owner == Owner::nobody) return;
        const std::uint64_t mask = request.state.stage == Stage::posted ? request.mask : TERN_EXACT_TAG;
        wants.push_back({{request.tag, mask, request.peer}, &request});
    };
    if (purpose.kind == Purpose::Kind::probe) wants.push_back({*purpose.pattern, nullptr});
    if (purpose.kind == Purpose::Kind::any_completion) protocol.for_each_open_request(add);
    for (const tern_request* handle : purpose.requests)
        if (handle != nullptr) add(static_cast<const Request&>(*handle));
    return wants;
}

std::string describe_wait(const Purpose& purpose, Protocol& protocol, PeerId culprit) {
    std::vector<Want> wants = wants_of(purpose, protocol);
    std::stable_partition(wants.begin(), wants.end(),
                          [culprit](const Want& want) { return want.pattern.source == culprit; });
    const auto listed = std::span(wants).first(std::min(wants.size(), wants_listed));

    std::string text;
    if (purpose.kind == Purpose::Kind::finalize) {
        text = "waits in finalize for the other ranks";
    } else if (wants.empty()) {
        text = "waits for a request to complete, and has none open";
    } else if (wants.size() == 1) {
        text = "waits " + describe(wants.front(), protocol);
    } else {
        text = fmt::format("waits for {} of {} requests:",
                           purpose.kind == Purpose::Kind::all_requests ? "all" : "any", wants.size());
        for (const Want& want : listed) text += next_line + describe(want, protocol);
        if (wants.size() > listed.size())
            text += fmt::format("{}and {} more", next_line, wants.size() - listed.size());
    }
    return text + describe_nearest(listed, protocol.unexpected());
}

} // namespace tern::diagnosis
