#include "fabric/info.hpp"

#include "fabric/failure.hpp"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <new>

namespace tern::fabric {
namespace {

constexpr std::uint64_t message_kinds = FI_MSG | FI_TAGGED;
constexpr std::uint64_t directions = FI_SEND | FI_RECV;
constexpr std::uint64_t reach = FI_LOCAL_COMM | FI_REMOTE_COMM;
constexpr std::uint64_t receive_extras = FI_DIRECTED_RECV | FI_MULTI_RECV | FI_SOURCE;
constexpr std::uint64_t all_capabilities = message_kinds | directions | reach | receive_extras;

constexpr std::uint32_t protocol = 0x80000000 | 0x7465726e; // provider-specific, "tern"
constexpr std::size_t message_limit = INT64_MAX;
constexpr std::uint64_t one_bit_fields = 0xaaaaaaaaaaaaaaaa; // as a tag format: any bit may be ignored
constexpr int whole_mr_modes = 3;                            // "basic" and "scalable", which must be echoed

// Queues grow and objects are limited only by memory; these are for programs that size themselves by us.
constexpr std::size_t nominal_queue_size = 16384;
constexpr std::size_t nominal_object_count = 1024;

// An endpoint's address is known only once it is open. Until then this stands for it.
constexpr tern_address_t any_address{};

// A hint that is absent reads as one that is all zeros, which asks for nothing.
template <typename Attributes>
const Attributes& or_blank(const Attributes* attributes) {
    static const Attributes blank{};
    return attributes ? *attributes : blank;
}

template <typename Value>
Value or_else(Value wanted, Value otherwise) {
    return wanted != Value{} ? wanted : otherwise;
}

bool within(std::uint64_t flags, std::uint64_t allowed) { return (flags & ~allowed) == 0; }
bool names_us(const char* name) { return name == nullptr || std::strcmp(name, provider_name) == 0; }

bool leaves_source_open(const fi_info& wanted) {
    return wanted.src_addr == nullptr ||
           (wanted.src_addrlen == sizeof any_address &&
            std::memcmp(wanted.src_addr, &any_address, sizeof any_address) == 0);
}

// libfabric frees what getinfo gives it.
template <typename Element>
Element* duplicate(const Element* original, std::size_t bytes) {
    void* copy = std::malloc(bytes);
    if (copy == nullptr) throw std::bad_alloc();
    return static_cast<Element*>(std::memcpy(copy, original, bytes));
}
char* duplicate(const char* text) { return duplicate(text, std::strlen(text) + 1); }

void describe(fi_tx_attr& offer, const fi_tx_attr& wanted, std::uint64_t capabilities) {
    offer.caps = capabilities & ~(FI_RECV | receive_extras | reach);
    offer.op_flags = wanted.op_flags;
    offer.msg_order = FI_ORDER_SAS;
    offer.inject_size = inject_limit;
    offer.size = std::max(wanted.size, nominal_queue_size);
    offer.iov_limit = 1;
}

void describe(fi_rx_attr& offer, const fi_rx_attr& wanted, std::uint64_t capabilities) {
    offer.caps = capabilities & ~(FI_SEND | reach);
    offer.op_flags = wanted.op_flags;
    offer.msg_order = FI_ORDER_SAS;
    offer.size = std::max(wanted.size, nominal_queue_size);
    offer.iov_limit = 1;
}

void describe(fi_ep_attr& offer, const fi_ep_attr& wanted) {
    offer.type = FI_EP_RDM;
    offer.protocol = protocol;
    offer.protocol_version = 1;
    offer.max_msg_size = message_limit;
    offer.mem_tag_format = or_else(wanted.mem_tag_format, one_bit_fields & user_tag_bits);
    offer.tx_ctx_cnt = offer.rx_ctx_cnt = 1;
}

void describe(fi_domain_attr& offer, const fi_domain_attr& wanted, std::uint64_t capabilities) {
    offer.name = duplicate(provider_name);
    offer.threading = or_else(wanted.threading, FI_THREAD_SAFE);
    offer.control_progress = or_else(wanted.control_progress, FI_PROGRESS_AUTO);
    offer.data_progress =
        or_else(wanted.data_progress, capabilities & FI_MULTI_RECV ? FI_PROGRESS_MANUAL : FI_PROGRESS_AUTO);
    offer.resource_mgmt = FI_RM_ENABLED;
    offer.av_type = or_else(wanted.av_type, FI_AV_TABLE);
    offer.mr_mode = wanted.mr_mode & whole_mr_modes;
    offer.mr_key_size = sizeof(std::uint64_t);
    offer.cq_data_size = sizeof(tern_status_t::data);
    for (const auto count : {&fi_domain_attr::cq_cnt, &fi_domain_attr::ep_cnt, &fi_domain_attr::tx_ctx_cnt,
                             &fi_domain_attr::rx_ctx_cnt, &fi_domain_attr::cntr_cnt, &fi_domain_attr::mr_cnt})
        offer.*count = std::max(wanted.*count, nominal_object_count);
    offer.max_ep_tx_ctx = offer.max_ep_rx_ctx = 1;
    offer.mr_iov_limit = 1;
    offer.caps = reach;
}

fi_info* offer_for(const fi_info& wanted) {
    std::unique_ptr<fi_info, decltype(&fi_freeinfo)> offer(fi_allocinfo(), &fi_freeinfo);
    if (!offer) throw std::bad_alloc();
    const fi_domain_attr& domain = or_blank(wanted.domain_attr);

    offer->caps = granted_capabilities(wanted.caps);
    if (domain.data_progress == FI_PROGRESS_AUTO) offer->caps &= ~FI_MULTI_RECV;
    offer->src_addr = duplicate(&any_address, sizeof any_address);
    offer->src_addrlen = sizeof any_address;
    if (wanted.dest_addr) {
        offer->dest_addr = duplicate(static_cast<const std::byte*>(wanted.dest_addr), wanted.dest_addrlen);
        offer->dest_addrlen = wanted.dest_addrlen;
    }
    describe(*offer->tx_attr, or_blank(wanted.tx_attr), offer->caps);
    describe(*offer->rx_attr, or_blank(wanted.rx_attr), offer->caps);
    describe(*offer->ep_attr, or_blank(wanted.ep_attr));
    describe(*offer->domain_attr, domain, offer->caps);
    offer->fabric_attr->name = duplicate(provider_name);
    return offer.release();
}

} // namespace

void require_supported(const fi_info& wanted, int code) {
    const auto require = [code](bool met, const char* missing) {
        if (!met) refuse(code, "this provider does not offer {}", missing);
    };
    const fi_tx_attr& send = or_blank(wanted.tx_attr);
    const fi_rx_attr& receive = or_blank(wanted.rx_attr);
    const fi_ep_attr& endpoint = or_blank(wanted.ep_attr);
    const fi_domain_attr& domain = or_blank(wanted.domain_attr);

    require(endpoint.type == FI_EP_UNSPEC || endpoint.type == FI_EP_RDM, "any endpoint type but FI_EP_RDM");
    const std::uint64_t capabilities = wanted.caps | send.caps | receive.caps | domain.caps;
    if (const std::uint64_t missing = capabilities & ~(all_capabilities | FI_REMOTE_CQ_DATA)) {
        char names[512];
        require(false, fi_tostr_r(names, sizeof names, &missing, FI_TYPE_CAPS));
    }
    require(names_us(or_blank(wanted.fabric_attr).name) && names_us(domain.name), "that fabric or domain");
    require(endpoint.protocol == FI_PROTO_UNSPEC || endpoint.protocol == protocol, "that protocol");
    require(endpoint.protocol_version <= 1, "that protocol version");

    require(wanted.addr_format == FI_FORMAT_UNSPEC, "that address format");
    require(leaves_source_open(wanted) && !wanted.handle, "a choice of source address: see TERN_DEVICES");
    require(!wanted.dest_addr || wanted.dest_addrlen == sizeof(tern_address_t), "addresses of that length");
    require(endpoint.auth_key_size == 0 && domain.auth_key_size == 0, "authorization keys");
    require(std::max({endpoint.tx_ctx_cnt, endpoint.rx_ctx_cnt, domain.max_ep_tx_ctx,
                      domain.max_ep_rx_ctx}) <= 1 &&
                domain.max_ep_stx_ctx == 0 && domain.max_ep_srx_ctx == 0,
            "scalable endpoints or shared contexts");

    require(endpoint.max_msg_size <= message_limit, "messages of that size");
    require(send.inject_size <= inject_limit, "injection of that size");
    require(within(endpoint.mem_tag_format, user_tag_bits), "tags of more than 62 bits");
    require(domain.cq_data_size <= sizeof(tern_status_t::data), "more than 4 bytes of completion data");
    require(std::max({send.iov_limit, receive.iov_limit, domain.mr_iov_limit}) <= 1 &&
                send.rma_iov_limit == 0,
            "vectors of several buffers");
    require(within(send.msg_order | receive.msg_order, FI_ORDER_SAS), "any message order but FI_ORDER_SAS");
    require((send.comp_order | receive.comp_order) == 0, "ordered completions");
    require(within(send.op_flags, default_send_flags) && within(receive.op_flags, default_receive_flags),
            "those operation flags");
    // Such a buffer takes its next message only when the program reads a completion queue.
    require(domain.data_progress != FI_PROGRESS_AUTO || !((capabilities | receive.op_flags) & FI_MULTI_RECV),
            "FI_MULTI_RECV with FI_PROGRESS_AUTO");
}

std::uint64_t granted_capabilities(std::uint64_t wanted) {
    if (wanted == 0) return all_capabilities;
    return wanted | reach | or_else(wanted & message_kinds, message_kinds) |
           or_else(wanted & directions, directions);
}

int get_info(std::uint32_t version, const char* node, const char* service, std::uint64_t /*flags*/,
             const fi_info* hints, fi_info** info) noexcept {
    try {
        if (version < FI_VERSION(1, 5)) refuse(FI_ENODATA, "this provider needs API version 1.5 or later");
        if (node || service)
            refuse(FI_ENODATA, "this provider resolves no names: exchange the result of fi_getname");
        require_supported(or_blank(hints), FI_ENODATA);
        *info = offer_for(or_blank(hints));
        return 0;
    } catch (...) {
        return code_of_exception();
    }
}

} // namespace tern::fabric
