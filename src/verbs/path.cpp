#include "verbs/path.hpp"

#include "verbs/resolver.hpp"
#include "verbs/verbs.hpp"

#include <endian.h>

#include <algorithm>

namespace tern::verbs {
namespace {

constexpr Duration shortest_rest = 20ms;
constexpr Duration longest_rest = 2s;
constexpr Duration check_interval = 5s;
constexpr std::uint8_t any_number_of_routers = 255;

} // namespace

Paths::Paths(const Port& port) : port_(port) {}

Paths::~Paths() = default;

Path& Paths::to(const VerbsContact& peer) {
    if (const std::string cause = mismatch(port_.contact(0), peer); !cause.empty())
        fail(TERN_ERR_UNREACHABLE, "{}", cause);
    const auto key = std::bit_cast<decltype(paths_)::key_type>(with_queue_pair(peer, 0));
    return paths_.try_emplace(key, Path{.mtu = mtu_of_ends(peer), .peer = peer}).first->second;
}

ibv_mtu Paths::mtu_of_ends(const VerbsContact& peer) const {
    return std::min(port_.mtu(), static_cast<ibv_mtu>(traits_of(peer).mtu));
}

bool Paths::needs_record(const Path& path) const {
    const PathQuery query = port_.context().settings.verbs_paths;
    if (query != PathQuery::automatic) return query == PathQuery::always;
    // Only the subnet administrator knows the LID of the router.
    return path.peer.lid != 0 && !in_one_subnet(port_.gid().gid, path.peer.gid);
}

// A subnet manager routes each of a port's LIDs differently.
std::optional<Way> Paths::by_other_lids(const Path& path) const {
    if (!traits_of(path.peer).several_lids || port_.tables().attributes.lmc == 0 ||
        !in_one_subnet(port_.gid().gid, path.peer.gid))
        return std::nullopt;
    Way way = path.primary;
    way.address.dlid ^= 1U;
    way.address.src_path_bits ^= 1U;
    return way;
}

void Paths::derive(Path& path) const {
    const Settings& settings = port_.context().settings;
    const Traits peer = traits_of(path.peer);
    ibv_ah_attr address{.dlid = path.peer.lid,
                        .sl = static_cast<std::uint8_t>(settings.verbs_service_level),
                        .port_num = port_.number()};
    if (port_.gid().fabric != Fabric::local_ids || peer.fabric != Fabric::local_ids ||
        !in_one_subnet(port_.gid().gid, path.peer.gid)) {
        address.is_global = 1;
        address.grh = {.dgid = std::bit_cast<ibv_gid>(path.peer.gid),
                       .sgid_index = static_cast<std::uint8_t>(port_.gid().index),
                       .hop_limit = any_number_of_routers,
                       .traffic_class = static_cast<std::uint8_t>(settings.verbs_traffic_class)};
    }
    path.primary = {address, port_.partition().index};
    path.alternate = by_other_lids(path);
    path.mtu = mtu_of_ends(path.peer);
    path.state = Path::State::known;
}

Way Paths::way_from(const ibv_sa_path_rec& record) const {
    const PortTables& tables = port_.tables();
    const Settings& settings = port_.context().settings;
    const bool ethernet = is_ethernet(port_.gid().fabric);
    ibv_ah_attr address{.dlid = be16toh(record.dlid),
                        .sl = settings.verbs_service_level != 0
                                  ? static_cast<std::uint8_t>(settings.verbs_service_level)
                                  : record.sl,
                        .src_path_bits = static_cast<std::uint8_t>(be16toh(record.slid) &
                                                                   ((1U << tables.attributes.lmc) - 1)),
                        .static_rate = record.rate,
                        .port_num = port_.number()};
    if (record.hop_limit > 0 || port_.gid().fabric != Fabric::local_ids) {
        address.is_global = 1;
        address.grh = {.dgid = record.dgid,
                       .flow_label = be32toh(record.flow_label),
                       .sgid_index = static_cast<std::uint8_t>(port_.gid().index),
                       .hop_limit =
                           ethernet && record.hop_limit <= 1 ? any_number_of_routers : record.hop_limit,
                       .traffic_class = settings.verbs_traffic_class != 0
                                            ? static_cast<std::uint8_t>(settings.verbs_traffic_class)
                                            : record.traffic_class};
    }
    return {address, tables.choose_partition(be16toh(record.pkey)).index, record.packet_life_time};
}

void Paths::apply(Path& path, std::span<const ibv_sa_path_rec> records) const {
    path.mtu = mtu_of_ends(path.peer);
    for (const ibv_sa_path_rec& record : records)
        if (record.mtu >= IBV_MTU_256 && record.mtu < path.mtu) path.mtu = static_cast<ibv_mtu>(record.mtu);
    path.primary = way_from(records.front());
    path.alternate = records.size() > 1 ? std::optional(way_from(records[1])) : by_other_lids(path);
    path.state = Path::State::known;
    ++port_.context().stats.paths_resolved;
}

void Paths::ask(Path& path) {
    if (!resolver_) resolver_ = std::make_unique<Resolver>(port_);
    resolver_->ask(path);
}

// The path stays in use meanwhile, and as it is if the fabric has no answer.
void Paths::doubt(Path& path) {
    if (path.checking) return take_answers();
    const Time now = Clock::now();
    if (path.peer.lid == 0 || path.state != Path::State::known || now < path.next_check ||
        port_.context().settings.verbs_paths == PathQuery::never)
        return;
    path.next_check = now + check_interval;
    try {
        ask(path);
        path.checking = true;
    } catch (const Error& error) {
        port_.context().log(LogLevel::debug, "{}: {}", port_.name(), error.what());
    }
}

void Paths::redirect(Path& path, std::span<const ibv_sa_path_rec> records) {
    if (records.empty() || be16toh(records.front().dlid) == path.primary.address.dlid) return;
    apply(path, records);
    port_.context().log(LogLevel::info, "{} now reaches {} by LID {}", port_.name(), describe(path.peer.gid),
                        path.primary.address.dlid);
    if (path.handle) outdated_.push_back(std::move(path.handle));
    path.ready = nullptr;
}

void Paths::take_answers() {
    while (const auto answer = resolver_->next_answer()) {
        if (answer->path == nullptr) continue;
        try {
            if (std::exchange(answer->path->checking, false)) {
                redirect(*answer->path, answer->records);
                continue;
            }
            answer->path->state = Path::State::unknown;
            if (answer->records.empty()) fail(TERN_ERR_UNREACHABLE, "{}", answer->trouble);
            apply(*answer->path, answer->records);
        } catch (const Error& error) {
            suspend(*answer->path, error.what());
        }
    }
}

Readiness Paths::resolve(Path& path) {
    if (path.state == Path::State::resolving) take_answers();
    if (Clock::now() < path.resting_until) return Readiness::failed;
    if (path.state == Path::State::unknown && !needs_record(path)) derive(path);
    if (path.state == Path::State::unknown) {
        try {
            ask(path);
            path.state = Path::State::resolving;
        } catch (const Error& error) {
            suspend(path, error.what());
            return Readiness::failed;
        }
    }
    return path.state == Path::State::known ? Readiness::ready : Readiness::pending;
}

Readiness Paths::prepare(Path& path) {
    if (const Readiness readiness = resolve(path); readiness != Readiness::ready) return readiness;
    if (!path.handle) {
        if (handles_ >= port_.limits().max_ah) give_up_oldest_handle();
        ibv_ah* handle = ibv_create_ah(port_.domain(), &path.primary.address);
        if (handle == nullptr) {
            suspend(path, "cannot create an address handle: " + std::generic_category().message(errno));
            return Readiness::failed;
        }
        path.handle.reset(handle, ibv_destroy_ah);
        ++handles_;
    }
    path.ready = path.handle.get();
    return Readiness::ready;
}

void Paths::give_up_oldest_handle() {
    Path* oldest = nullptr;
    for (auto& [key, path] : paths_)
        if (path.handle.use_count() == 1 && (oldest == nullptr || path.last_send < oldest->last_send))
            oldest = &path;
    if (oldest == nullptr) return;
    oldest->ready = nullptr;
    oldest->handle.reset();
    --handles_;
}

void Paths::suspend(Path& path, std::string trouble) {
    const Time now = Clock::now();
    const bool recurring = now < path.resting_until + longest_rest;
    if (!recurring)
        port_.context().log(LogLevel::info, "{} cannot send to {}: {}", port_.name(), describe(path.peer),
                            trouble);
    path.ready = nullptr;
    path.trouble = std::move(trouble);
    path.rest = recurring ? std::clamp(2 * path.rest, shortest_rest, longest_rest) : shortest_rest;
    path.resting_until = now + path.rest;
}

void Paths::forget_all() {
    if (resolver_) resolver_->disown_questions();
    for (auto& [key, path] : paths_) path = {.mtu = mtu_of_ends(path.peer), .peer = path.peer};
    outdated_.clear();
    handles_ = 0;
}

} // namespace tern::verbs
