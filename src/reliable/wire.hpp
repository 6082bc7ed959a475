// The packets of the datagram transports. docs/protocol-datagrams.md says what they mean.
#pragma once

#include "base/link.hpp"
#include "base/record.hpp"

namespace tern::reliable {

enum class Kind : std::uint8_t {
    data,      // whole records
    fragment,  // a FragmentHeader, then part of a data packet that the path no longer carries whole
    ack,       // a bitmap of the packets held from `ack` + `sequence` on
    probe,     // a RailList, then any padding; it asks for an answer
    answer,    // a RailList
    close,     // the sender is closing its endpoint
    closed,    // the reply to that
    dismissal, // the reply to a peer that was given up
    note       // from link to link
};

namespace flag {
inline constexpr std::uint8_t introduces = 1; // the sender's Address follows the header
inline constexpr std::uint8_t wants_ack = 2;  // acknowledge without delay
inline constexpr std::uint8_t holds_more = 4; // packets are held beyond those that this one reports
inline constexpr std::uint8_t old_echo = 8;   // the echo has been sent before, and so times no round trip
inline constexpr std::uint8_t all = 15;
} // namespace flag

// Numbers the data packets to one peer.
using Sequence = std::uint32_t;
// Numbers the transmissions on one path. A resent packet takes a new turn, so an echo is never ambiguous.
using Turn = std::uint16_t;

// Both start just below their wrap, so that every run crosses it.
inline constexpr Sequence first_sequence = -Sequence{64};
inline constexpr Turn turn_before_first = 0xffc0;

constexpr std::int32_t distance(Sequence from, Sequence to) { return static_cast<std::int32_t>(to - from); }

//  0         1      2       3         4             8                                16
//  +---------+------+-------+---------+-------------+--------------------------------+
//  | version | kind | flags | senders |  sequence   |         receiver's key         |
//  +---------+------+-------+---------+----+--------+----------------+-------+-------+
//  |             sender's name             | window |      ack       | turn  | echo  |
//  +---------------------------------------+--------+----------------+-------+-------+
//  16                                      22       24               28      30      32
struct Header {
    std::uint8_t version;
    Kind kind;
    std::uint8_t flags;
    std::uint8_t senders; // how many peers are sending to the sender in bulk
    Sequence sequence;
    std::uint64_t key;
    std::array<std::uint8_t, 6> sender;
    std::uint16_t window; // how many packets may be on their way to the sender on this rail
    Sequence ack;         // the first packet that the sender lacks
    Turn turn;
    Turn echo; // the turn that last reached the sender on this rail

    [[nodiscard]] bool has(std::uint8_t bit) const { return (flags & bit) != 0; }
    [[nodiscard]] EndpointId sender_id() const {
        return EndpointId{std::bit_cast<std::array<std::uint64_t, 4>>(*this)[2] & 0xffff'ffff'ffff};
    }
};
static_assert(sizeof(Header) == 32);

// How far a sender may run ahead of its oldest unacknowledged packet.
inline constexpr std::size_t greatest_window = 8192;
// The bytes of bitmap that fit any path. A longer one takes several acks.
inline constexpr std::size_t longest_bitmap = Link::least_mtu - sizeof(Header);

struct FragmentHeader {
    // Fragments start and, but for the last, end at multiples of this, so that those of different
    // lengths can complete one another.
    static constexpr std::size_t unit = 144;

    std::uint16_t offset;
    std::uint16_t total;
};
static_assert(Link::greatest_mtu <= 63 * FragmentHeader::unit);
static_assert(sizeof(Header) + sizeof(Address) + sizeof(FragmentHeader) + FragmentHeader::unit <=
              Link::least_mtu);

inline constexpr std::size_t most_rails = 4;

struct RailList {
    static constexpr std::uint16_t first_edition = 1; // its first rail is the one in the Address

    std::uint16_t edition; // rises whenever a contact changes
    std::uint16_t count;
    std::uint16_t probe_size; // in an answer, the length of the probe
    std::array<Contact, most_rails> contacts;
};
static_assert(sizeof(Header) + sizeof(Address) + sizeof(RailList) <= Link::least_mtu);

// A datagram whose fields agree with its length and with one another.
struct Packet {
    Header header;
    Bytes introduction; // an Address, or empty
    Bytes body;
    FragmentHeader fragment;

    // Fills in the rest from what follows the header. False if that is malformed.
    bool parse(Bytes rest, std::size_t longest_body) {
        body = rest;
        const bool is_plain_data =
            header.kind == Kind::data && (header.flags & ~(flag::wants_ack | flag::old_echo)) == 0;
        return is_plain_data ? holds_records(rest.size(), longest_body) : parse_any(longest_body);
    }

private:
    static bool holds_records(std::size_t size, std::size_t longest) {
        return size >= sizeof(RecordHeader) && size <= longest;
    }
    bool parse_any(std::size_t longest_body);
};

} // namespace tern::reliable
