// Learns from ICMP that nothing listens on a peer's port.
#pragma once

#include "udp/ip_address.hpp"

#include <vector>

namespace tern::udp {

// Makes a socket keep the errors that its datagrams meet. Any of them then fails its next call, whichever
// peer that is for, so this is not for a socket that carries data.
void keep_errors(int socket, bool v4);

// Forgets the socket's errors, and gives the destinations that refused a datagram.
std::vector<UdpContact> take_refusals(int socket);

} // namespace tern::udp
