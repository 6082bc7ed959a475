// Queue pairs, and the changes of state that ibv_modify_qp(3) allows.
#include "objects.hpp"

#include <algorithm>
#include <bit>

namespace model {
namespace {

struct Transition {
    ibv_qp_type type;
    ibv_qp_state from;
    ibv_qp_state to;
    int required;
    int optional;
};

constexpr int migration = IBV_QP_ALT_PATH | IBV_QP_PATH_MIG_STATE;

constexpr auto transitions = std::to_array<Transition>({
    {IBV_QPT_UD, IBV_QPS_RESET, IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY, 0},
    {IBV_QPT_UD, IBV_QPS_INIT, IBV_QPS_RTR, 0, IBV_QP_PKEY_INDEX | IBV_QP_QKEY},
    {IBV_QPT_UD, IBV_QPS_RTR, IBV_QPS_RTS, IBV_QP_SQ_PSN, IBV_QP_QKEY},
    {IBV_QPT_UD, IBV_QPS_RTS, IBV_QPS_RTS, 0, IBV_QP_QKEY},
    {IBV_QPT_UD, IBV_QPS_SQE, IBV_QPS_RTS, 0, IBV_QP_QKEY},
    {IBV_QPT_RC, IBV_QPS_RESET, IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS, 0},
    {IBV_QPT_RC, IBV_QPS_INIT, IBV_QPS_RTR,
     IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC |
         IBV_QP_MIN_RNR_TIMER,
     IBV_QP_ALT_PATH | IBV_QP_ACCESS_FLAGS | IBV_QP_PKEY_INDEX},
    {IBV_QPT_RC, IBV_QPS_RTR, IBV_QPS_RTS,
     IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_TIMEOUT,
     migration | IBV_QP_ACCESS_FLAGS},
    {IBV_QPT_RC, IBV_QPS_RTS, IBV_QPS_RTS, 0, migration | IBV_QP_ACCESS_FLAGS},
});

const char* fault_in_mask(const Pair& pair, ibv_qp_state to, int mask) {
    if ((mask & IBV_QP_STATE) == 0) return "a change of state lacks the state";
    mask &= ~IBV_QP_STATE;
    if (to == IBV_QPS_RESET || to == IBV_QPS_ERR)
        return mask == 0 ? nullptr : "a change of state has an extra attribute";
    const auto* step = std::ranges::find_if(transitions, [&](const Transition& transition) {
        return transition.type == pair.type && transition.from == pair.attributes.qp_state &&
               transition.to == to;
    });
    if (step == transitions.end()) return "there is no such change of state";
    if ((step->required & ~mask) != 0) return "a change of state lacks an attribute";
    return (mask & ~(step->required | step->optional)) == 0 ? nullptr
                                                            : "a change of state has an extra attribute";
}

ibv_qp_attr merged(ibv_qp_attr kept, const ibv_qp_attr& given, int mask) {
    const auto take = [&](int bit, auto... fields) {
        if ((mask & bit) != 0) ((kept.*fields = given.*fields), ...);
    };
    using A = ibv_qp_attr;
    take(IBV_QP_STATE, &A::qp_state);
    take(IBV_QP_PKEY_INDEX, &A::pkey_index);
    take(IBV_QP_PORT, &A::port_num);
    take(IBV_QP_QKEY, &A::qkey);
    take(IBV_QP_ACCESS_FLAGS, &A::qp_access_flags);
    take(IBV_QP_AV, &A::ah_attr);
    take(IBV_QP_PATH_MTU, &A::path_mtu);
    take(IBV_QP_DEST_QPN, &A::dest_qp_num);
    take(IBV_QP_RQ_PSN, &A::rq_psn);
    take(IBV_QP_SQ_PSN, &A::sq_psn);
    take(IBV_QP_MAX_DEST_RD_ATOMIC, &A::max_dest_rd_atomic);
    take(IBV_QP_MAX_QP_RD_ATOMIC, &A::max_rd_atomic);
    take(IBV_QP_RETRY_CNT, &A::retry_cnt);
    take(IBV_QP_TIMEOUT, &A::timeout);
    take(IBV_QP_PATH_MIG_STATE, &A::path_mig_state);
    take(IBV_QP_ALT_PATH, &A::alt_ah_attr, &A::alt_pkey_index, &A::alt_port_num, &A::alt_timeout);
    return kept;
}

const char* fault_in_values(const Adapter& adapter, const ibv_qp_attr& next, int mask) {
    if (next.qp_state == IBV_QPS_RESET || next.qp_state == IBV_QPS_ERR) return nullptr;
    if (next.port_num - 1U >= adapter.ports.size()) return "a queue pair names no port";
    const Port& port = adapter.ports.at(next.port_num - 1U);
    if (next.pkey_index >= port.partition_keys.size()) return "there is no such partition index";
    if (next.qkey >> 31 != 0) return "a controlled queue key needs privilege";
    if ((next.dest_qp_num | next.rq_psn | next.sq_psn) >> 24 != 0) return "a number exceeds 24 bits";
    if (next.timeout > 31 || next.retry_cnt > 7 || next.max_rd_atomic > 16 || next.max_dest_rd_atomic > 16)
        return "an attribute is out of range";
    if ((mask & IBV_QP_PATH_MTU) != 0 && (next.path_mtu < IBV_MTU_256 || next.path_mtu > port.mtu))
        return "a path MTU exceeds the port's";
    if ((mask & migration) != 0 && adapter.profile != Profile::infiniband)
        return "this adapter does not migrate";
    if ((mask & IBV_QP_ALT_PATH) != 0) return fault_in(adapter, next.alt_ah_attr);
    return (mask & IBV_QP_AV) != 0 ? fault_in(adapter, next.ah_attr) : nullptr;
}

void empty_queues(QueuePair& pair, ibv_qp_cap capacities) {
    Pair& shared = pair.shared();
    shared.attributes = {.qp_state = IBV_QPS_RESET, .cap = capacities};
    shared.life = ++fabric().serial;
    shared.receives_posted = shared.receives_taken = 0;
    pair.sends.clear();
}

CompletionQueue& own(ibv_cq* queue) { return *static_cast<CompletionQueue*>(queue); }

} // namespace

std::map<unsigned, QueuePair*>& own_pairs() {
    static auto& pairs = *new std::map<unsigned, QueuePair*>;
    return pairs;
}

} // namespace model

using namespace model;

MODEL_EXPORT ibv_qp* ibv_create_qp(ibv_pd* domain, ibv_qp_init_attr* request) {
    const Lock lock;
    const Device& device = Device::of(domain->context);
    const bool datagrams_only = device.adapter().profile == Profile::datagram;
    const ibv_qp_cap& cap = request->cap;
    if (request->qp_type != IBV_QPT_UD && (request->qp_type != IBV_QPT_RC || datagrams_only))
        return refusal("this adapter has no such type of queue pair");
    if (cap.max_send_wr > deepest_queue || cap.max_recv_wr > deepest_queue ||
        cap.max_send_sge > most_segments || cap.max_recv_sge > most_segments)
        return refusal("a queue pair exceeds the adapter's limits");
    // No misuse: a program can only find this limit by trying.
    if (cap.max_inline_data > (datagrams_only ? 32U : 512U)) {
        errno = EINVAL;
        return nullptr;
    }
    const std::size_t locked =
        std::size_t{std::bit_ceil(cap.max_send_wr)} * std::bit_ceil(68 + cap.max_inline_data) +
        sizeof(ibv_sge) * std::bit_ceil(cap.max_recv_wr) * cap.max_recv_sge;
    if (device.lock_memory(locked) != 0) return nullptr;

    const unsigned index = claim_slot(fabric().pairs);
    auto* pair =
        new QueuePair{{domain->context, request->qp_context, domain, request->send_cq, request->recv_cq,
                       nullptr, index, first_queue_pair + index, IBV_QPS_RESET, request->qp_type},
                      locked,
                      request->sq_sig_all != 0};
    Pair& shared = pair->shared();
    shared.opening = device.opening;
    shared.domain = domain;
    shared.type = request->qp_type;
    shared.send_completions = request->send_cq->handle;
    shared.receive_completions = request->recv_cq->handle;
    empty_queues(*pair, cap);
    own_pairs()[index] = pair;
    ++own(pair->send_cq).users;
    ++own(pair->recv_cq).users;
    ++static_cast<Domain*>(domain)->children;
    if (shared.type == IBV_QPT_RC) ++conditions().connected_pairs_made;
    return pair;
}

MODEL_EXPORT int ibv_destroy_qp(ibv_qp* handle) {
    const Lock lock;
    auto* pair = static_cast<QueuePair*>(handle);
    if (pair->unacknowledged_events != 0) return violation(EDEADLK, "an event was never acknowledged");
    pair->shared().used = false;
    own_pairs().erase(pair->handle);
    --own(pair->send_cq).users;
    --own(pair->recv_cq).users;
    --static_cast<Domain*>(pair->pd)->children;
    Device::of(pair->context).unlock_memory(pair->locked);
    delete pair;
    return 0;
}

MODEL_EXPORT int ibv_modify_qp(ibv_qp* handle, ibv_qp_attr* given, int mask) {
    const Lock lock;
    auto& pair = *static_cast<QueuePair*>(handle);
    Pair& shared = pair.shared();
    const ibv_qp_attr next = merged(shared.attributes, *given, mask);
    const char* fault = fault_in_mask(shared, given->qp_state, mask);
    if (fault == nullptr) fault = fault_in_values(adapter_of(shared.opening), next, mask);
    if (fault != nullptr) return violation(EINVAL, fault);

    shared.attributes = next;
    pair.state = next.qp_state;
    if (next.qp_state == IBV_QPS_RESET) empty_queues(pair, next.cap);
    if (next.qp_state == IBV_QPS_ERR) enter_error_state(shared);
    if (next.qp_state == IBV_QPS_RTS && shared.type == IBV_QPT_RC) conditions().last_connection = next;
    return 0;
}

MODEL_EXPORT int ibv_query_qp(ibv_qp* handle, ibv_qp_attr* attributes, int /*mask*/,
                              ibv_qp_init_attr* /*made_with*/) {
    const Lock lock;
    *attributes = static_cast<QueuePair*>(handle)->shared().attributes;
    return 0;
}
