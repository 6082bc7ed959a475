#include "reliable/wire.hpp"

namespace tern::reliable {
namespace {

bool fits(FragmentHeader fragment, std::size_t size) {
    const std::size_t end = fragment.offset + size;
    return size != 0 && fragment.offset % FragmentHeader::unit == 0 &&
           (end == fragment.total || (end < fragment.total && size % FragmentHeader::unit == 0));
}

bool is_rail_list(Bytes body) {
    const auto list = take<RailList>(body);
    return list && list->edition >= RailList::first_edition && list->count >= 1 && list->count <= most_rails;
}

} // namespace

bool Packet::parse_any(std::size_t longest_body) {
    if ((header.flags & ~flag::all) != 0) return false;
    if (header.has(flag::introduces)) {
        if (body.size() < sizeof(Address)) return false;
        introduction = body.first(sizeof(Address));
        body = body.subspan(sizeof(Address));
    }

    switch (header.kind) {
    case Kind::data: return holds_records(body.size(), longest_body);
    case Kind::fragment:
        fragment = take<FragmentHeader>(body).value_or(FragmentHeader{});
        return holds_records(fragment.total, longest_body) && fits(fragment, body.size());
    case Kind::ack:
        return body.size() <= longest_bitmap && header.sequence + body.size() * 8 <= greatest_window;
    case Kind::probe:
    case Kind::answer: return is_rail_list(body);
    case Kind::close:
    case Kind::closed:
    case Kind::dismissal: return body.empty();
    case Kind::note: return !body.empty();
    }
    return false;
}

} // namespace tern::reliable
