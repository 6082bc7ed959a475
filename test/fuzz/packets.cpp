// A peer that holds the key sends anything at all, while the endpoint sends, sleeps and closes.
#include "base/error.hpp"
#include "reliable/network.hpp"
#include "reliable/wire.hpp"

#include <algorithm>
#include <cstdlib>
#include <utility>

namespace tern {
namespace {

using reliable::Header;

constexpr std::size_t mtu = 1472;
constexpr std::size_t peer_count = 3;

Time fuzzed_time;

void require(bool condition) {
    if (!condition) std::abort();
}

// Each datagram has an allocation of its own, so that the sanitizer sees any read beyond it.
class FuzzedLink final : public Link {
public:
    [[nodiscard]] LinkTraits traits() const override { return {mtu, 512, 64, 8}; }
    [[nodiscard]] Contact contact() const override { return {}; }
    [[nodiscard]] Contact contact_in(const Address& /*address*/) const override { return {}; }
    [[nodiscard]] std::string describe(const Contact& /*contact*/) const override { return {}; }
    [[nodiscard]] std::vector<int> descriptors() const override { return {}; }

    Route route(const Contact& contact) override {
        if (contact[0] == std::byte{0xff}) fail(TERN_ERR_UNREACHABLE, "no such port");
        return {{}, contact[0] == std::byte{1} ? least_mtu : mtu};
    }

    // Whatever the endpoint has been told, what it sends is well formed.
    std::size_t send(RouteId /*route*/, std::span<const Datagram> datagrams) override {
        datagrams = datagrams.first(std::min(datagrams.size(), send_limit));
        for (const Datagram& datagram : datagrams) {
            std::vector<std::byte> whole(datagram.head.begin(), datagram.head.end());
            whole.insert(whole.end(), datagram.body.begin(), datagram.body.end());
            Bytes bytes(whole);
            reliable::Packet packet{take<Header>(bytes).value()};
            require(whole.size() <= mtu && packet.parse(bytes, mtu - sizeof(Header)));
        }
        return datagrams.size();
    }

    std::span<const Bytes> receive() override {
        if (!coming) return {};
        view_ = arrived_ = *std::exchange(coming, std::nullopt);
        return {&view_, 1};
    }

    std::optional<std::vector<std::byte>> coming;
    std::size_t send_limit = 64;

private:
    std::vector<std::byte> arrived_;
    Bytes view_;
};

class Endpoint final : public RecordSink {
public:
    explicit Endpoint(std::uint8_t shape) : context_(settings(shape)) {
        std::vector<std::unique_ptr<Link>> links;
        while (links.size() <= (shape & 1U)) {
            links.push_back(std::make_unique<FuzzedLink>());
            links_.push_back(static_cast<FuzzedLink*>(links.back().get()));
        }
        for (std::uint8_t i = 0; i < peer_count; ++i) peers_[i].name[0] = i;
        network_.emplace(context_, own_, std::move(links), *this, [] { return fuzzed_time; });
    }

    // Each step is an action, an argument, and for a datagram its bytes.
    void step(std::uint8_t action, std::uint8_t argument, Bytes& input) {
        static const std::array<std::byte, 256 * 64> payload{};
        const auto peer = static_cast<PeerId>((action >> 4 & 3U) % peer_count);
        FuzzedLink& link = *links_[(action >> 6) % links_.size()];
        switch (action % 16) {
        case 0: link.coming = cut(input, argument); break;
        case 1:
            network_->channel(peer).try_send(RecordHeader::make(RecordKind::message, 8),
                                             Bytes(payload).first(8), static_cast<Departure>(argument % 3));
            return;
        case 2:
            network_->channel(peer).try_stream(Handle{1}, Bytes(payload).first(argument * std::size_t{64}),
                                               static_cast<Custody>(argument % 2));
            return;
        case 3: fuzzed_time += 1us * (1 << argument % 24); break;
        case 4: network_->watch(peer); break;
        case 5: network_->arm(); break;
        case 6: link.send_limit = argument; break;
        case 7: network_->start_closing(); break;
        default: link.coming = make_plausible(peer, cut(input, sizeof(Header) + argument)); break;
        }
        network_->poll();
    }

    // With every peer silent from here on, nothing may be left waiting for ever.
    void check_that_it_ends() {
        network_->start_closing();
        for (int polls = 0; !network_->closed() || !network_->settled(); ++polls) {
            const Time due = network_->arm();
            require(due != never && polls < 20000);
            fuzzed_time = std::max(fuzzed_time, due);
            network_->poll();
        }
    }

    PeerId introduce(const Address& address) override {
        for (std::uint32_t i = 0; i < peer_count; ++i)
            if (peers_[i].id() == address.id()) return PeerId{i};
        fail(TERN_ERR_UNREACHABLE, "no such peer");
    }
    [[nodiscard]] const Address& address_of(PeerId peer) const override { return peers_.at(index(peer)); }
    bool receive(PeerId /*peer*/, RecordHeader /*header*/, Bytes /*payload*/) override {
        return require(false), true;
    }
    void lose(PeerId peer, std::string_view /*reason*/) override {
        require(!std::exchange(lost_.at(index(peer)), true));
    }

    void receive_packed(PeerId peer, Bytes records) override {
        const std::vector<std::byte> copy(records.begin(), records.end());
        require(!lost_.at(index(peer)) && copy.size() >= sizeof(RecordHeader) && copy.size() <= mtu);
        network_->channel(peer).try_send(RecordHeader::make(RecordKind::done, 0), {},
                                         static_cast<Departure>(std::to_integer<unsigned>(copy.back()) % 3));
    }

private:
    static std::size_t index(PeerId peer) { return static_cast<std::size_t>(peer); }

    static Settings settings(std::uint8_t shape) {
        static const Settings defaults = Settings::defaults();
        Settings settings = defaults;
        settings.log = LogLevel::none;
        settings.peer_timeout = 100ms;
        if ((shape & 2U) != 0) settings.packet_pool = 4 * mtu;
        if ((shape & 4U) != 0) settings.send_window = 3;
        return settings;
    }

    static std::vector<std::byte> cut(Bytes& input, std::size_t size) {
        std::vector<std::byte> bytes(size);
        const Bytes part = input.first(std::min(size, input.size()));
        copy_bytes(bytes.data(), part);
        input = input.subspan(part.size());
        return bytes;
    }

    // Supplies what a fuzzer would take too long to guess, and keeps the numbers near those in use.
    [[nodiscard]] std::vector<std::byte> make_plausible(PeerId peer, std::vector<std::byte> datagram) const {
        Bytes bytes(datagram);
        Header header = *take<Header>(bytes);
        header.version = own_.version;
        header.kind = static_cast<reliable::Kind>(static_cast<unsigned>(header.kind) % 8);
        header.flags &= reliable::flag::all;
        header.key = own_.key;
        header.sender = address_of(peer).name;
        const bool is_ack = header.kind == reliable::Kind::ack;
        header.sequence = (is_ack ? 0 : reliable::first_sequence) + header.sequence % 2048;
        header.ack = reliable::first_sequence + header.ack % 256;
        header.echo = static_cast<reliable::Turn>(reliable::turn_before_first + header.echo % 256);
        copy_bytes(datagram.data(), bytes_of(header));
        return datagram;
    }

    Context context_;
    Address own_{.version = wire_version, .key = 0x7465726e};
    std::array<Address, peer_count> peers_{};
    std::array<bool, peer_count> lost_{};
    std::vector<FuzzedLink*> links_;
    std::optional<reliable::Network> network_;
};

} // namespace
} // namespace tern

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
    using namespace tern;
    Bytes input = std::as_bytes(std::span(data, size));
    fuzzed_time = Time(1h);
    Endpoint endpoint(take<std::uint8_t>(input).value_or(0));
    while (const auto step = take<std::array<std::uint8_t, 2>>(input))
        endpoint.step((*step)[0], (*step)[1], input);
    endpoint.check_that_it_ends();
    return 0;
}
