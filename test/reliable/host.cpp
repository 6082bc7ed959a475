#include "reliable/host.hpp"

#include "base/error.hpp"
#include "unit.hpp"

#include <algorithm>
#include <random>

namespace tern::test {
namespace {

constexpr std::size_t period = 65521;

// The stream from each sender repeats a table of random bytes, from a place of its own.
Bytes stream_at(const Address& sender, std::uint64_t offset, std::size_t length) {
    static const std::vector<std::byte> table = [] {
        std::minstd_rand random;
        std::vector<std::byte> bytes(2 * period);
        for (std::size_t i = 0; i < period; ++i)
            bytes[i] = bytes[i + period] = static_cast<std::byte>(random());
        return bytes;
    }();
    return Bytes(table).subspan((sender.key % period + offset) % period, std::min(length, period));
}

Settings settings_from(const Options& options) {
    std::vector<const char*> list;
    for (const std::string& option : options) list.push_back(option.c_str());
    list.push_back(nullptr);
    return Settings::load(list.data());
}

} // namespace

Host::Host(const Options& options, const std::function<Links(Context&, Address&)>& open_links,
           Time (*clock)())
    : context(settings_from(options)) {
    static std::mt19937_64 random;
    address.version = wire_version;
    address.key = random();
    for (std::uint8_t& byte : address.name) byte = static_cast<std::uint8_t>(random());
    network =
        std::make_unique<reliable::Network>(context, address, open_links(context, address), *this, clock);
}

void Host::send(const Host& to, std::size_t length, std::size_t count) {
    Peer& target = peer(to);
    target.to_send.insert(target.to_send.end(), count, length);
}

bool Host::pump() {
    bool progressed = false;
    for (std::size_t i = 0; i < peers_.size(); ++i) progressed |= pump(static_cast<PeerId>(i), peers_[i]);
    return progressed;
}

bool Host::pump(PeerId id, Peer& peer) {
    send_dones(id, peer);
    bool progressed = false;
    for (; peer.lost.empty() && (peer.send_left != 0 || !peer.to_send.empty()); progressed = true) {
        reliable::Channel& channel = network->channel(id);
        if (peer.send_left == 0) {
            if (!start_message(channel, peer)) break;
            continue;
        }
        const bool borrows = peer.to_send.front() >= least_borrowed;
        const std::size_t taken =
            borrows
                ? channel.try_stream(Handle{7}, Bytes(peer.lent.back()).last(peer.send_left), Custody::borrow)
                : channel.try_stream(Handle{7}, stream_at(address, peer.bytes_sent, peer.send_left),
                                     Custody::copy);
        if (taken == 0) break;
        peer.bytes_sent += taken;
        peer.send_left -= taken;
        if (peer.send_left != 0) continue;
        peer.to_send.pop_front();
        if (departure == Departure::may_hold) channel.end_isend();
        if (departure == Departure::now) network->flush();
    }
    return progressed;
}

bool Host::start_message(reliable::Channel& channel, Peer& peer) {
    const std::size_t length = peer.to_send.front();
    CHECK_GE(channel.max_payload(), guaranteed_payload);
    if (length <= channel.max_payload()) {
        if (!channel.try_send(RecordHeader::make(RecordKind::message, length, 0, peer.bytes_sent),
                              stream_at(address, peer.bytes_sent, length), departure))
            return false;
        peer.bytes_sent += length;
        peer.to_send.pop_front();
        return true;
    }

    const auto header =
        RecordHeader::make(RecordKind::opening, 0, static_cast<std::uint32_t>(length), peer.bytes_sent);
    if (!channel.try_send(header, {}, Departure::at_flush)) return false;
    peer.send_left = length;
    if (length >= least_borrowed) {
        std::vector<std::byte>& bytes = peer.lent.emplace_back(length);
        for (std::size_t at = 0; at < length; at += period)
            copy_bytes(&bytes[at], stream_at(address, peer.bytes_sent + at, length - at));
    }
    return true;
}

void Host::send_dones(PeerId id, Peer& peer) {
    while (peer.dones_owed != 0 &&
           network->channel(id).try_send(RecordHeader::make(RecordKind::done, 0), {}, Departure::now))
        --peer.dones_owed;
}

bool Host::finished() const {
    return network->settled() && std::all_of(peers_.begin(), peers_.end(), [](const Peer& peer) {
               return !peer.lost.empty() ||
                      (peer.to_send.empty() && peer.lent.empty() && peer.dones_owed == 0);
           });
}

PeerId Host::introduce(const Address& other) {
    if (other.version != wire_version) fail(TERN_ERR_UNREACHABLE, "it has another wire version");
    const auto [entry, is_new] = numbers_.try_emplace(other.id(), static_cast<PeerId>(peers_.size()));
    if (is_new) peers_.push_back({other});
    return entry->second;
}

const Address& Host::address_of(PeerId id) const { return peers_.at(static_cast<std::size_t>(id)).address; }

void Host::receive_packed(PeerId id, Bytes records) {
    while (!records.empty()) {
        const std::optional<RecordHeader> header = take<RecordHeader>(records);
        CHECK(header && header->length() <= records.size());
        receive(id, *header, records.first(header->length()));
        records = records.subspan(header->length());
    }
}

void Host::check_record(PeerId id, RecordHeader header, Bytes payload) {
    Peer& peer = peers_.at(static_cast<std::size_t>(id));
    CHECK_EQ(peer.lost, "");
    if (header.kind() == RecordKind::done) {
        CHECK(!peer.lent.empty());
        return peer.lent.pop_front();
    }

    if (header.kind() == RecordKind::piece) {
        CHECK_EQ(header.data, 7);
        CHECK_LE(payload.size(), peer.receive_left);
        peer.receive_left -= payload.size();
    } else {
        CHECK_EQ(header.tag, peer.bytes_received);
        CHECK_EQ(peer.receive_left, 0);
        peer.receive_left = header.data;
        peer.receiving_lent = header.data >= least_borrowed;
    }
    const Bytes expected = stream_at(peer.address, peer.bytes_received, payload.size());
    CHECK(std::memcmp(payload.data(), expected.data(), payload.size()) == 0);
    peer.bytes_received += payload.size();

    if (peer.receive_left != 0) return;
    ++peer.messages_received;
    if (peer.receiving_lent) ++peer.dones_owed;
    send_dones(id, peer);
}

void Host::lose(PeerId id, std::string_view reason) {
    Peer& peer = peers_.at(static_cast<std::size_t>(id));
    CHECK_EQ(peer.lost, "");
    peer.lost = reason;
    peer.lent.clear();
}

} // namespace tern::test
