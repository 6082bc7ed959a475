#include "fabric/endpoint.hpp"

#include "fabric/info.hpp"

#include <rdma/fi_atomic.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_collective.h>
#include <rdma/fi_rma.h>

namespace tern::fabric {
namespace {

tern_endpoint_t* open_tern(const fi_info& info) {
    require_supported(info, FI_EINVAL);
    tern_endpoint_t* endpoint = nullptr;
    check(tern_open(nullptr, &endpoint));
    return endpoint;
}

template <typename Table>
constinit Table nothing_supported = unsupported<Table>();

} // namespace

Endpoint::Endpoint(Domain& domain, const fi_info& info, void* context)
    : Resource(domain, FI_CLASS_EP, context), tern_(open_tern(info)),
      capabilities_(granted_capabilities(info.caps)), peers_(tern_.get()) {
    if (info.tx_attr) sending_.default_flags = info.tx_attr->op_flags;
    if (info.rx_attr) receiving_.default_flags = info.rx_attr->op_flags;

    static constinit auto table = [] {
        auto calls = unsupported<fi_ops_ep>();
        calls.cancel = serialized<&Endpoint::cancel>;
        calls.getopt = serialized<&Endpoint::get_option>;
        calls.setopt = serialized<&Endpoint::set_option>;
        return calls;
    }();
    static constinit auto naming = [] {
        auto calls = unsupported<fi_ops_cm>();
        calls.getname = direct<&Endpoint::get_name>;
        return calls;
    }();
    ops = &table;
    cm = &naming;
    rma = &nothing_supported<fi_ops_rma>;
    atomic = &nothing_supported<fi_ops_atomic>;
    collective = &nothing_supported<fi_ops_collective>;
    install_transfer_tables();
}

// Tern closes once the lock is released, as delivering what it owes can take a while.
Endpoint::~Endpoint() {
    const auto lock = domain().lock();
    for (Direction* direction : {&sending_, &receiving_}) {
        if (direction->queue) direction->queue->watch().detach(*this);
        if (direction->counter) direction->counter->watch().detach(*this);
    }
    if (addresses_) addresses_->detach(peers_);
    // The program had no way to wait for these sends, so the close does.
    for (Operation& operation : operations_.all()) {
        const bool unreported = (operation.flags & (FI_SEND | FI_COMPLETION)) == FI_SEND;
        if (operation.request && unreported) tern_detach(tern_.get(), &operation.request);
    }
}

void Endpoint::Close::operator()(tern_endpoint_t* endpoint) const {
    if (tern_close(endpoint) < 0) print("error", tern_error_message());
}

template <typename Target>
Target& Endpoint::require_sibling(Target& target) const {
    if (&target.domain() != &domain()) refuse(FI_EINVAL, "an endpoint binds only within its own domain");
    return target;
}

template <typename Target>
void Endpoint::bind_to(Target& target, Use<Target> Direction::* binding, std::uint64_t flags) {
    require_sibling(target);
    if ((flags & FI_SEND && sending_.*binding) || (flags & FI_RECV && receiving_.*binding))
        refuse(FI_EINVAL, "each direction has at most one completion queue and one counter");
    if (flags & (FI_SEND | FI_RECV)) target.watch().attach(*this);
    if (flags & FI_SEND) sending_.*binding = target.use();
    if (flags & FI_RECV) receiving_.*binding = target.use();
}

int Endpoint::bind(fid_t object, std::uint64_t flags) {
    if (sending_.enabled || receiving_.enabled) refuse(FI_EOPBADSTATE, "an enabled endpoint cannot be bound");
    switch (object->fclass) {
    case FI_CLASS_AV:
        if (addresses_) refuse(FI_EINVAL, "an endpoint has only one address vector");
        require_sibling(AddressVector::of(object)).attach(peers_);
        addresses_ = AddressVector::of(object).use();
        return 0;
    case FI_CLASS_CQ:
        if (flags & ~(FI_SEND | FI_RECV | FI_SELECTIVE_COMPLETION))
            refuse(FI_EBADFLAGS, "a completion queue is bound for FI_SEND or FI_RECV, selectively or not");
        bind_to(CompletionQueue::of(object), &Direction::queue, flags);
        if (flags & FI_SELECTIVE_COMPLETION && flags & FI_SEND) sending_.forced_flags = 0;
        if (flags & FI_SELECTIVE_COMPLETION && flags & FI_RECV) receiving_.forced_flags = 0;
        return 0;
    case FI_CLASS_CNTR: // one that is bound for remote memory access has nothing to count
        bind_to(Counter::of(object), &Direction::counter, flags);
        return 0;
    case FI_CLASS_EQ: return 0; // there are no events to send to it
    default: refuse(FI_EINVAL, "an endpoint cannot be bound to that kind of object");
    }
}

int Endpoint::control(int command, void* argument) {
    auto* const flags = static_cast<std::uint64_t*>(argument);
    switch (command) {
    case FI_ENABLE: enable(); return 0;
    case FI_GETOPSFLAG: *flags = direction_in(*flags).default_flags; return 0;
    case FI_SETOPSFLAG: {
        const std::uint64_t wanted = *flags & ~(FI_SEND | FI_RECV);
        if (wanted & ~(*flags & FI_SEND ? default_send_flags : default_receive_flags))
            refuse(FI_EBADFLAGS, "those flags cannot be an endpoint's defaults");
        direction_in(*flags).default_flags = wanted;
        return 0;
    }
    default: return -FI_ENOSYS;
    }
}

void Endpoint::enable() {
    const bool sends = capabilities_ & FI_SEND;
    const bool receives = capabilities_ & FI_RECV;
    if (!addresses_) refuse(FI_ENOAV, "an endpoint needs an address vector");
    if ((sends && !sending_.queue) || (receives && !receiving_.queue))
        refuse(FI_ENOCQ, "an endpoint needs a completion queue for each direction that it has");
    sending_.enabled = sends;
    receiving_.enabled = receives;
}

Endpoint::Direction& Endpoint::direction_in(std::uint64_t flags) {
    switch (flags & (FI_SEND | FI_RECV)) {
    case FI_SEND: return sending_;
    case FI_RECV: return receiving_;
    default: refuse(FI_EINVAL, "exactly one of FI_TRANSMIT and FI_RECV is needed");
    }
}

int Endpoint::arm() {
    int descriptor = -1;
    check(tern_arm(tern_.get(), &descriptor));
    return descriptor;
}

int Endpoint::get_name(void* address, std::size_t* length) {
    tern_address_t own;
    check(tern_get_address(tern_.get(), &own));
    return copy_out(own, address, length) ? 0 : -FI_ETOOSMALL;
}

int Endpoint::get_option(int level, int name, void* value, std::size_t* length) {
    if (level != FI_OPT_ENDPOINT || name != FI_OPT_MIN_MULTI_RECV) return -FI_ENOPROTOOPT;
    if (std::exchange(*length, sizeof least_free_space_) < sizeof least_free_space_) return -FI_ETOOSMALL;
    *static_cast<std::size_t*>(value) = least_free_space_;
    return 0;
}

int Endpoint::set_option(int level, int name, const void* value, std::size_t length) {
    if (level != FI_OPT_ENDPOINT || name != FI_OPT_MIN_MULTI_RECV) return -FI_ENOPROTOOPT;
    if (length != sizeof least_free_space_) refuse(FI_EINVAL, "FI_OPT_MIN_MULTI_RECV is a size_t");
    least_free_space_ = *static_cast<const std::size_t*>(value);
    return 0;
}

} // namespace tern::fabric
