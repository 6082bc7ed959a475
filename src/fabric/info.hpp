// What the provider offers, and how it answers a program's hints.
#pragma once

#include <rdma/fabric.h>

#include <cstddef>
#include <cstdint>

namespace tern::fabric {

inline constexpr const char* provider_name = "tern";

// The provider keeps the top two bits of Tern's tag.
inline constexpr std::uint64_t plain_bit = 1ULL << 63; // sent by fi_send, not by fi_tsend
inline constexpr std::uint64_t data_bit = 1ULL << 62;  // carries remote completion data
inline constexpr std::uint64_t user_tag_bits = data_bit - 1;

inline constexpr std::size_t inject_limit = 8192;

inline constexpr std::uint64_t default_send_flags = FI_COMPLETION | FI_INJECT | FI_INJECT_COMPLETE |
                                                    FI_TRANSMIT_COMPLETE | FI_DELIVERY_COMPLETE |
                                                    FI_MATCH_COMPLETE;
inline constexpr std::uint64_t default_receive_flags = FI_COMPLETION | FI_MULTI_RECV;

// Refuses, with this code, a request for anything that the provider lacks.
void require_supported(const fi_info& wanted, int code);

// The capabilities of an endpoint for which these were asked.
std::uint64_t granted_capabilities(std::uint64_t wanted);

int get_info(std::uint32_t version, const char* node, const char* service, std::uint64_t flags,
             const fi_info* hints, fi_info** info) noexcept;

} // namespace tern::fabric
