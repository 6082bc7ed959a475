// Devices, their ports and their events.
#include "objects.hpp"

#include <endian.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <sys/resource.h>
#include <unistd.h>

#include <cstdio>

namespace model {
namespace {

struct ListedDevice : ibv_device {
    unsigned host;
    unsigned adapter;
};

ListedDevice& listed(unsigned host, unsigned adapter) {
    static std::array<std::array<ListedDevice, 2>, 8> devices;
    return devices.at(host).at(adapter);
}

// Several hosts may share this process, and each has the limit to itself.
std::size_t& locked_on(unsigned opening) {
    static std::array<std::size_t, 8> locked;
    return locked.at(fabric().openings.at(opening).host);
}

std::size_t in_whole_pages(std::size_t bytes) { return (bytes + 4095) / 4096 * 4096; }

const Port* port_numbered(ibv_context* context, unsigned number) {
    const Adapter& adapter = Device::of(context).adapter();
    return number - 1 < adapter.ports.size() ? &adapter.ports.at(number - 1)
                                             : refusal("there is no such port");
}

int query_port(ibv_context* context, std::uint8_t number, ibv_port_attr* attributes, std::size_t /*size*/) {
    const Lock lock;
    const Port* port = port_numbered(context, number);
    if (port == nullptr) return EINVAL;
    const Adapter& adapter = Device::of(context).adapter();
    constexpr std::array<std::uint8_t, 3> layers{IBV_LINK_LAYER_INFINIBAND, IBV_LINK_LAYER_ETHERNET,
                                                 IBV_LINK_LAYER_UNSPECIFIED};
    *attributes = {.state = port->active ? IBV_PORT_ACTIVE : IBV_PORT_DOWN,
                   .max_mtu = IBV_MTU_4096,
                   .active_mtu = port->mtu,
                   .gid_tbl_len = static_cast<int>(port->gids.size()),
                   .max_msg_sz = adapter.longest_message,
                   .pkey_tbl_len = static_cast<std::uint16_t>(port->partition_keys.size()),
                   .lid = port->lid,
                   .lmc = port->lmc,
                   .active_width = 2,
                   .active_speed = port->speed,
                   .link_layer = layers.at(static_cast<std::size_t>(adapter.profile)),
                   .flags = static_cast<std::uint8_t>(port->needs_route_header ? IBV_QPF_GRH_REQUIRED : 0)};
    return 0;
}

int query_device(ibv_context* context, const ibv_query_device_ex_input* /*input*/,
                 ibv_device_attr_ex* attributes, std::size_t /*size*/) {
    *attributes = {};
    if (Device::of(context).adapter().profile != Profile::datagram) attributes->cq_mod_caps = {64, 4095};
    return ibv_query_device(context, &attributes->orig_attr);
}

} // namespace

int Device::lock_memory(std::size_t bytes) const {
    rlimit limit{};
    ::getrlimit(RLIMIT_MEMLOCK, &limit);
    const Host& host = conditions().hosts.at(fabric().openings.at(opening).host);
    const std::size_t most =
        std::min<std::size_t>(host.has_ipc_lock ? SIZE_MAX : limit.rlim_cur, host.locked_limit);
    if (locked_on(opening) + in_whole_pages(bytes) > most) return errno = most == 0 ? EPERM : ENOMEM;
    locked_on(opening) += in_whole_pages(bytes);
    return 0;
}

void Device::unlock_memory(std::size_t bytes) const { locked_on(opening) -= in_whole_pages(bytes); }

int open_event_pipe() {
    std::array<int, 2> ends{};
    if (::pipe2(ends.data(), O_CLOEXEC) != 0) return -1;
    const int both = ::open(("/proc/self/fd/" + std::to_string(ends[0])).c_str(), O_RDWR | O_CLOEXEC);
    for (const int end : ends) ::close(end);
    return both;
}

bool read_event(int pipe, Event& event) { return ::read(pipe, &event, sizeof event) == sizeof event; }

} // namespace model

using namespace model;

MODEL_EXPORT int capget(cap_user_header_t /*header*/, cap_user_data_t sets) {
    const Lock lock;
    sets[0] = {.effective = conditions().hosts.at(this_host()).has_ipc_lock ? 1U << CAP_IPC_LOCK : 0};
    return 0;
}

MODEL_EXPORT ibv_device** ibv_get_device_list(int* count) {
    const Lock lock;
    const Host& host = conditions().hosts.at(this_host());
    auto** list = new ibv_device*[host.adapter_count + 1]();
    for (unsigned index = 0; index < host.adapter_count; ++index) {
        ListedDevice& device = listed(this_host(), index);
        device.host = this_host();
        device.adapter = index;
        device.transport_type = host.adapters.at(index).iwarp ? IBV_TRANSPORT_IWARP : IBV_TRANSPORT_IB;
        std::snprintf(device.name, sizeof device.name, "model_%u", index);
        list[index] = &device;
    }
    if (count != nullptr) *count = static_cast<int>(host.adapter_count);
    return list;
}

MODEL_EXPORT void ibv_free_device_list(ibv_device** list) { delete[] list; }
MODEL_EXPORT const char* ibv_get_device_name(ibv_device* device) { return device->name; }
MODEL_EXPORT ibv_fork_status ibv_is_fork_initialized() { return IBV_FORK_UNNEEDED; }

MODEL_EXPORT ibv_context* ibv_open_device(ibv_device* named) {
    const Lock lock;
    const auto& place = *static_cast<ListedDevice*>(named);
    auto* device = new Device{{}, claim_slot(fabric().openings)};
    device->sz = sizeof(verbs_context);
    device->query_port = query_port;
    device->query_device_ex = query_device;
    device->modify_cq = moderate;

    ibv_context& context = device->context;
    context.device = named;
    context.abi_compat = __VERBS_ABI_IS_EXTENDED;
    context.async_fd = open_event_pipe();
    context.ops.poll_cq = poll_completions;
    context.ops.req_notify_cq = request_notice;
    context.ops.post_send = post_sends;
    context.ops.post_recv = post_receives;
    fabric().openings.at(device->opening) = {true, this_process(), place.host, place.adapter,
                                             context.async_fd};
    return &context;
}

MODEL_EXPORT int ibv_close_device(ibv_context* context) {
    const Lock lock;
    Device& device = Device::of(context);
    if (device.children != 0) return violation(EBUSY, "a device was closed before its objects");
    fabric().openings.at(device.opening).used = false;
    ::close(context->async_fd);
    delete &device;
    return 0;
}

MODEL_EXPORT int ibv_query_device(ibv_context* context, ibv_device_attr* attributes) {
    const Adapter& adapter = Device::of(context).adapter();
    *attributes = {.max_qp_wr = deepest_queue,
                   .device_cap_flags =
                       adapter.profile == Profile::infiniband ? unsigned{IBV_DEVICE_AUTO_PATH_MIG} : 0U,
                   .max_sge = most_segments,
                   .max_cqe = deepest_completion_queue,
                   .max_qp_rd_atom = adapter.profile == Profile::datagram ? 0 : 16,
                   .max_ah = adapter.most_address_handles,
                   .local_ca_ack_delay = 16,
                   .phys_port_cnt = static_cast<std::uint8_t>(adapter.ports.size())};
    return 0;
}

MODEL_EXPORT ssize_t _ibv_query_gid_table(ibv_context* context, ibv_gid_entry* entries, std::size_t room,
                                          std::uint32_t /*flags*/, std::size_t /*entry_size*/) {
    const Lock lock;
    std::size_t count = 0;
    for (std::uint32_t number = 1; const Port& port : Device::of(context).adapter().ports) {
        for (std::uint32_t index = 0; index < port.gids.size(); ++index) {
            const GidSlot& slot = port.gids.at(index);
            if (slot.gid.global.interface_id == 0) continue;
            if (count == room) return -EINVAL;
            entries[count++] = {slot.gid, index, number, slot.type, slot.interface};
        }
        ++number;
    }
    return static_cast<ssize_t>(count);
}

MODEL_EXPORT int ibv_query_pkey(ibv_context* context, std::uint8_t number, int index, __be16* key) {
    const Lock lock;
    const Port* port = port_numbered(context, number);
    if (port == nullptr || static_cast<std::size_t>(index) >= port->partition_keys.size()) return -1;
    *key = htobe16(port->partition_keys.at(static_cast<std::size_t>(index)));
    return 0;
}

MODEL_EXPORT int ibv_get_async_event(ibv_context* context, ibv_async_event* result) {
    for (Event event{}; read_event(context->async_fd, event);) {
        const Lock lock;
        result->event_type = event.type;
        if (event.type == IBV_EVENT_CQ_ERR) {
            if (!own_completion_queues().contains(event.subject)) continue;
            result->element.cq = own_completion_queues()[event.subject];
        } else if (event.type <= IBV_EVENT_PATH_MIG_ERR) {
            if (!own_pairs().contains(event.subject)) continue; // destroyed since
            result->element.qp = own_pairs()[event.subject];
            ++own_pairs()[event.subject]->unacknowledged_events;
        } else {
            result->element.port_num = static_cast<int>(event.subject);
        }
        return 0;
    }
    return -1;
}

MODEL_EXPORT void ibv_ack_async_event(ibv_async_event* event) {
    const Lock lock;
    if (event->event_type != IBV_EVENT_CQ_ERR && event->event_type <= IBV_EVENT_PATH_MIG_ERR)
        --static_cast<QueuePair*>(event->element.qp)->unacknowledged_events;
}
