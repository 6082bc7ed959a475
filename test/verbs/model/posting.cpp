// What an adapter checks of the work that is posted to it.
#include "objects.hpp"
#include "wire.hpp"

#include <algorithm>
#include <utility>

namespace model {
namespace {

template <typename Request>
std::span<const ibv_sge> segments_in(const Request& request) {
    return {request.sg_list, static_cast<std::size_t>(request.num_sge)};
}

Segments copy_of(std::span<const ibv_sge> list) {
    Segments segments{static_cast<unsigned>(list.size())};
    std::ranges::copy(list, segments.list.begin());
    return segments;
}

std::size_t length_of(const ibv_send_wr& request) {
    std::size_t length = 0;
    for (const ibv_sge& segment : segments_in(request)) length += segment.length;
    return length;
}

bool is_inline(const ibv_send_wr& request) { return (request.send_flags & IBV_SEND_INLINE) != 0; }

bool is_read(const ibv_send_wr& request) { return request.opcode == IBV_WR_RDMA_READ; }

bool is_signalled(const QueuePair& pair, const ibv_send_wr& request) {
    return pair.signals_all || (request.send_flags & IBV_SEND_SIGNALED) != 0;
}

int check_segments(std::span<const ibv_sge> list, std::uint32_t most) {
    if (list.size() > most) return violation(EINVAL, "a request has too many segments");
    if (std::ranges::count(list, 0U, &ibv_sge::length) != 0) return violation(EINVAL, "an empty segment");
    return 0;
}

// What the provider finds at once. Gives 0 or an error number.
int check(const QueuePair& pair, const ibv_send_wr& request) {
    const Pair& shared = pair.shared();
    const ibv_qp_cap& cap = shared.attributes.cap;
    if (shared.attributes.qp_state < IBV_QPS_RTS)
        return violation(EINVAL, "a send before the queue pair is ready");
    if (pair.sends.size() >= cap.max_send_wr) return violation(ENOMEM, "the send queue is full");
    if (const int error = check_segments(segments_in(request), cap.max_send_sge)) return error;
    if (is_inline(request) && length_of(request) > cap.max_inline_data)
        return violation(ENOMEM, "too much inline data");
    if (adapter_of(shared.opening).profile == Profile::datagram && !is_signalled(pair, request))
        return violation(EINVAL, "this adapter takes no unsignalled send");

    if (is_read(request) && is_inline(request)) return violation(EINVAL, "a read cannot be inline");
    if (shared.type == IBV_QPT_RC)
        return request.opcode == IBV_WR_RDMA_WRITE || is_read(request)
                   ? 0
                   : violation(ENOSYS, "the model has only RDMA on RC");
    if (request.opcode != IBV_WR_SEND && request.opcode != IBV_WR_SEND_WITH_IMM)
        return violation(EINVAL, "UD has only sends");
    if (request.wr.ud.ah == nullptr || request.wr.ud.ah->pd != pair.pd)
        return violation(EINVAL, "a send lacks an address handle of its domain");
    return 0;
}

// What the hardware finds later.
ibv_wc_status execute(Pair& pair, const ibv_send_wr& request, std::vector<Datagram>& datagrams) {
    if (pair.attributes.qp_state != IBV_QPS_RTS) return IBV_WC_WR_FLUSH_ERR;
    Port& port = port_of(pair);
    const std::size_t longest =
        pair.type == IBV_QPT_UD ? std::size_t{128} << port.mtu : adapter_of(pair.opening).longest_message;
    if (length_of(request) > longest) {
        violation(EMSGSIZE, "a send is longer than the port allows");
        return IBV_WC_LOC_LEN_ERR;
    }
    std::vector<std::byte> payload;
    for (const ibv_sge& segment : segments_in(request)) {
        if (!is_inline(request) &&
            key_for(pair, segment, is_read(request) ? IBV_ACCESS_LOCAL_WRITE : 0) == nullptr) {
            violation(EACCES, "a send lies outside its region");
            return IBV_WC_LOC_PROT_ERR;
        }
        const auto* start = reinterpret_cast<const std::byte*>(segment.addr);
        if (!is_read(request)) payload.insert(payload.end(), start, start + segment.length);
    }
    if (pair.type == IBV_QPT_RC) {
        const ibv_sge theirs{request.wr.rdma.remote_addr, static_cast<std::uint32_t>(length_of(request)),
                             request.wr.rdma.rkey};
        return is_read(request) ? read_remotely(pair, theirs, segments_in(request))
                                : write_remotely(pair, theirs, payload);
    }

    if (std::exchange(port.fails_next_datagram, false)) return IBV_WC_LOC_QP_OP_ERR;
    Conditions& seen = conditions();
    seen.last_datagram_address = static_cast<const AddressHandle*>(request.wr.ud.ah)->attributes;
    ++seen.datagrams;
    seen.inline_datagrams += is_inline(request) ? 1 : 0;
    seen.signalled_datagrams += (request.send_flags & IBV_SEND_SIGNALED) != 0 ? 1 : 0;
    datagrams.push_back(
        {seen.last_datagram_address, request.wr.ud.remote_qpn, request.wr.ud.remote_qkey,
         request.opcode == IBV_WR_SEND_WITH_IMM ? std::optional(request.imm_data) : std::nullopt,
         std::move(payload)});
    return IBV_WC_SUCCESS;
}

} // namespace

int post_sends(ibv_qp* handle, ibv_send_wr* request, ibv_send_wr** refused) {
    const Lock lock;
    auto& pair = *static_cast<QueuePair*>(handle);
    Pair& shared = pair.shared();
    std::vector<Datagram> datagrams;
    std::vector<Completion> completions;
    int error = 0;
    for (; request != nullptr && (error = check(pair, *request)) == 0; request = request->next) {
        const ibv_wc_status status = execute(shared, *request, datagrams);
        const bool datagram = shared.type == IBV_QPT_UD;
        const Segments held =
            is_inline(*request) || status != IBV_WC_SUCCESS ? Segments{} : copy_of(segments_in(*request));
        pair.sends.push_back({++pair.sends_posted, datagram ? request->wr.ud.ah : nullptr, held,
                              is_read(*request) ? std::nullopt : std::optional(digest_of(held))});
        if (status != IBV_WC_SUCCESS || is_signalled(pair, *request))
            completions.push_back({{.wr_id = request->wr_id,
                                    .status = status,
                                    .opcode = datagram            ? IBV_WC_SEND
                                              : is_read(*request) ? IBV_WC_RDMA_READ
                                                                  : IBV_WC_RDMA_WRITE,
                                    .qp_num = pair.qp_num},
                                   shared.life,
                                   pair.sends_posted});
        if (status == IBV_WC_SUCCESS || status == IBV_WC_WR_FLUSH_ERR) continue;
        if (datagram)
            shared.attributes.qp_state = IBV_QPS_SQE;
        else
            enter_error_state(shared);
    }
    ++conditions().doorbells;
    carry(shared, datagrams);
    if (adapter_of(shared.opening).profile == Profile::datagram) std::ranges::reverse(completions);
    for (const Completion& completion : completions) complete(shared.send_completions, completion);
    if (error != 0) *refused = request;
    return error;
}

int post_receives(ibv_qp* handle, ibv_recv_wr* request, ibv_recv_wr** refused) {
    const Lock lock;
    Pair& pair = static_cast<QueuePair*>(handle)->shared();
    const ibv_qp_cap& cap = pair.attributes.cap;
    for (; request != nullptr; request = request->next) {
        *refused = request;
        if (pair.attributes.qp_state == IBV_QPS_RESET)
            return violation(EINVAL, "a receive in the reset state");
        if (pair.receives_posted - pair.receives_taken >= cap.max_recv_wr)
            return violation(ENOMEM, "the receive queue is full");
        if (const int error = check_segments(segments_in(*request), cap.max_recv_sge)) return error;
        pair.receives.at(pair.receives_posted++ % cap.max_recv_wr) = {request->wr_id,
                                                                      copy_of(segments_in(*request))};
        if (pair.attributes.qp_state == IBV_QPS_ERR) enter_error_state(pair);
    }
    return 0;
}

} // namespace model
