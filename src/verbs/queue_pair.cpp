#include "verbs/queue_pair.hpp"

#include <sys/random.h>

#include <algorithm>

namespace tern::verbs {
namespace {

// Timeouts are 4.096 us times a power of two. This one is 67 ms.
constexpr std::uint8_t usual_timeout = 14;
// With this one the retries take 2 s, where a path record's usual lifetime would make it 30 s.
constexpr int longest_timeout_before_failover = 16;
// Soft-RoCE takes 7 to mean for ever.
constexpr std::uint8_t retries = 6;

// Long enough for a packet's way out, the peer's delay and the ack's way back.
std::uint8_t ack_timeout(const Way& way, const Terms& terms) {
    if (!way.packet_lifetime) return usual_timeout;
    const int enough = std::max(*way.packet_lifetime + 1, int{terms.peer_ack_delay}) + 1;
    return static_cast<std::uint8_t>(
        std::min(enough, terms.can_fail_over ? longest_timeout_before_failover : 31));
}

} // namespace

std::uint32_t random_bits(unsigned count) {
    std::uint32_t bits = 0;
    checked(::getrandom(&bits, sizeof bits, 0), "get random bytes");
    return bits >> (32 - count);
}

QueuePair::QueuePair(const Port& port, CompletionQueue& completions, ibv_qp_type type, ibv_qp_cap wanted)
    : port_(port) {
    // No query gives the limit on inline data: asking for too much just fails.
    for (;; wanted.max_inline_data /= 2) {
        ibv_qp_init_attr request{this, completions.get(), completions.get(), nullptr, wanted, type, 0};
        pair_.reset(ibv_create_qp(port.domain(), &request));
        most_inline_ = std::min(wanted.max_inline_data, request.cap.max_inline_data);
        if (pair_ || wanted.max_inline_data == 0) break;
    }
    made(get(), "create a queue pair");
}

void QueuePair::move_to(ibv_qp_state state, ibv_qp_attr attributes, int mask) {
    attributes.qp_state = state;
    succeed(ibv_modify_qp(get(), &attributes, IBV_QP_STATE | mask), "change the state of a queue pair");
    if (state != IBV_QPS_RTS) return;
    started_ = true;
    failed_ = false;
    epoch_ = port_.epoch();
}

void QueuePair::start_datagrams(std::uint32_t queue_key) {
    move_to(IBV_QPS_INIT,
            {.qkey = queue_key, .pkey_index = port_.partition().index, .port_num = port_.number()},
            IBV_QP_QKEY | IBV_QP_PKEY_INDEX | IBV_QP_PORT);
    move_to(IBV_QPS_RTR, {}, 0);
    move_to(IBV_QPS_RTS, {}, IBV_QP_SQ_PSN);
}

void QueuePair::connect(const Path& path, const Terms& terms) {
    move_to(IBV_QPS_INIT,
            {.qp_access_flags = terms.access,
             .pkey_index = path.primary.partition_index,
             .port_num = port_.number()},
            IBV_QP_ACCESS_FLAGS | IBV_QP_PKEY_INDEX | IBV_QP_PORT);

    move_to(IBV_QPS_RTR,
            {.path_mtu = terms.mtu,
             .rq_psn = terms.first_packet,
             .dest_qp_num = terms.peer_queue_pair,
             .ah_attr = path.primary.address,
             .max_dest_rd_atomic = 1,
             .min_rnr_timer = 12},
            IBV_QP_PATH_MTU | IBV_QP_RQ_PSN | IBV_QP_DEST_QPN | IBV_QP_AV | IBV_QP_MAX_DEST_RD_ATOMIC |
                IBV_QP_MIN_RNR_TIMER);

    ibv_qp_attr sending{.sq_psn = terms.first_packet,
                        .max_rd_atomic = 1,
                        .timeout = ack_timeout(path.primary, terms),
                        .retry_cnt = retries,
                        .rnr_retry = retries};
    int mask = IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY;
    if (terms.migrates && path.alternate) {
        sending.path_mig_state = IBV_MIG_REARM;
        sending.alt_ah_attr = path.alternate->address;
        sending.alt_pkey_index = path.alternate->partition_index;
        sending.alt_port_num = port_.number();
        sending.alt_timeout = ack_timeout(*path.alternate, terms);
        mask |= IBV_QP_ALT_PATH | IBV_QP_PATH_MIG_STATE;
    }
    move_to(IBV_QPS_RTS, sending, mask);
}

bool QueuePair::only_sends_failed() const {
    ibv_qp_attr attributes{};
    ibv_qp_init_attr unused{};
    return epoch_ == port_.epoch() && ibv_query_qp(get(), &attributes, IBV_QP_STATE, &unused) == 0 &&
           attributes.qp_state == IBV_QPS_SQE;
}

void QueuePair::resume_sends() { move_to(IBV_QPS_RTS, {}, 0); }

void QueuePair::reset() {
    // This fails only on a dead device, which touches no memory either.
    ibv_qp_attr attributes{.qp_state = IBV_QPS_RESET};
    ibv_modify_qp(get(), &attributes, IBV_QP_STATE);
    started_ = false;
}

} // namespace tern::verbs
