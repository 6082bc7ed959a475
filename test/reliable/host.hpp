// An endpoint that sends numbered bytes through a Network, and checks those that it receives.
#pragma once

#include "base/link.hpp"
#include "reliable/network.hpp"

#include <deque>
#include <functional>
#include <map>

namespace tern::test {

using Options = std::vector<std::string>; // "TERN_NAME=value"
using Links = std::vector<std::unique_ptr<Link>>;

class Host final : public RecordSink {
public:
    struct Peer {
        Address address;
        std::deque<std::size_t> to_send; // lengths
        std::size_t messages_received = 0;
        std::string lost; // the reason

        std::uint64_t bytes_sent = 0;
        std::uint64_t bytes_received = 0;
        std::size_t send_left = 0; // of the stream that is under way
        std::size_t receive_left = 0;
        std::deque<std::vector<std::byte>> lent; // freed as soon as the contract allows
        bool receiving_lent = false;
        std::size_t dones_owed = 0;
    };

    // Streams this long are borrowed, and confirmed by a `done`.
    static constexpr std::size_t least_borrowed = 32 * KiB;

    Host(const Options& options, const std::function<Links(Context&, Address&)>& open_links, Time (*clock)());

    PeerId add(const Host& other) { return introduce(other.address); }
    Peer& peer(const Host& other) { return peers_.at(static_cast<std::size_t>(add(other))); }

    void send(const Host& to, std::size_t length, std::size_t count = 1);
    // Offers the network what is waiting. Says whether it took any.
    bool pump();
    // Whether everything has been sent and acknowledged.
    [[nodiscard]] bool finished() const;
    [[nodiscard]] const Stats& stats() const { return context.stats; }

    PeerId introduce(const Address& other) override;
    [[nodiscard]] const Address& address_of(PeerId id) const override;
    void receive_packed(PeerId id, Bytes records) override;
    bool receive(PeerId id, RecordHeader header, Bytes payload) override {
        return check_record(id, header, payload), true;
    }
    void check_record(PeerId id, RecordHeader header, Bytes payload);
    void lose(PeerId id, std::string_view reason) override;

    Context context;
    Address address{};
    std::unique_ptr<reliable::Network> network;
    Departure departure = Departure::now;

private:
    bool pump(PeerId id, Peer& peer);
    bool start_message(reliable::Channel& channel, Peer& peer);
    void send_dones(PeerId id, Peer& peer);

    std::deque<Peer> peers_;
    std::map<EndpointId, PeerId> numbers_;
};

} // namespace tern::test
