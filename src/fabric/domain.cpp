#include "fabric/domain.hpp"

#include "fabric/endpoint.hpp"
#include "fabric/info.hpp"

#include <span>

namespace tern::fabric {
namespace {

// Always empty, for programs that open one as a matter of course: no control operation is asynchronous.
class EventQueue : public Object<EventQueue, fid_eq> {
public:
    EventQueue(Fabric& fabric, const fi_eq_attr& attributes, void* context)
        : Object(FI_CLASS_EQ, context), fabric_(fabric.use()) {
        if (attributes.flags & FI_WRITE) refuse(FI_ENOSYS, "an event queue cannot be written to");
        if (attributes.wait_obj != FI_WAIT_NONE && attributes.wait_obj != FI_WAIT_UNSPEC)
            refuse(FI_ENOSYS, "an event queue has no wait object");
        static constinit auto table = [] {
            auto calls = unsupported<fi_ops_eq>();
            calls.read = [](auto...) -> ssize_t { return -FI_EAGAIN; };
            calls.readerr = [](auto...) -> ssize_t { return -FI_EAGAIN; };
            calls.sread = [](fid_eq*, std::uint32_t*, void*, std::size_t, int timeout, std::uint64_t) {
                poll(nullptr, 0, timeout);
                return ssize_t{-FI_EAGAIN};
            };
            return calls;
        }();
        ops = &table;
    }

private:
    Use<Fabric> fabric_;
};

// Any buffer can be sent from or received into, so registering one does nothing.
class MemoryRegion : public Resource<MemoryRegion, fid_mr> {
public:
    MemoryRegion(Domain& domain, const fi_mr_attr& attributes, void* context)
        : Resource(domain, FI_CLASS_MR, context) {
        key = attributes.requested_key;
    }
};

int register_described(Domain& domain, const fi_mr_attr* attributes, std::uint64_t flags, fid_mr** region) {
    if (attributes == nullptr || attributes->iov_count > 1) refuse(FI_EINVAL, "a region is one buffer");
    if (flags != 0) refuse(FI_EBADFLAGS, "a region takes no flags");
    if (attributes->iface != FI_HMEM_SYSTEM) refuse(FI_ENOSYS, "a region must be in host memory");
    return MemoryRegion::open(domain, attributes, region, attributes->context);
}

int register_vector(Domain& domain, const iovec* buffers, std::size_t count, std::uint64_t /*access*/,
                    std::uint64_t /*offset*/, std::uint64_t key, std::uint64_t flags, fid_mr** region,
                    void* context) {
    fi_mr_attr attributes{};
    attributes.mr_iov = buffers;
    attributes.iov_count = count;
    attributes.requested_key = key;
    attributes.context = context;
    return register_described(domain, &attributes, flags, region);
}

int register_buffer(Domain& domain, const void* start, std::size_t length, std::uint64_t access,
                    std::uint64_t offset, std::uint64_t key, std::uint64_t flags, fid_mr** region,
                    void* context) {
    const iovec buffer{const_cast<void*>(start), length};
    return register_vector(domain, &buffer, 1, access, offset, key, flags, region, context);
}

int try_wait(Fabric& /*fabric*/, fid_t* objects, int count) {
    for (fid_t object : std::span(objects, static_cast<std::size_t>(std::max(count, 0)))) {
        bool may_sleep = false;
        switch (object->fclass) {
        case FI_CLASS_CQ: may_sleep = CompletionQueue::of(object).prepare_to_sleep(); break;
        case FI_CLASS_CNTR: may_sleep = Counter::of(object).prepare_to_sleep(); break;
        default: refuse(FI_EINVAL, "only completion queues and counters have wait objects");
        }
        if (!may_sleep) return -FI_EAGAIN;
    }
    return 0;
}

} // namespace

Fabric::Fabric(void* context) : Object(FI_CLASS_FABRIC, context) {
    static constinit auto table = [] {
        auto calls = unsupported<fi_ops_fabric>();
        calls.domain = direct<&Domain::open<Fabric, fi_info>>;
        calls.eq_open = direct<&EventQueue::open<Fabric, fi_eq_attr>>;
        calls.trywait = direct<&try_wait>;
        return calls;
    }();
    ops = &table;
}

Domain::Domain(Fabric& fabric, const fi_info& info, void* context)
    : Object(FI_CLASS_DOMAIN, context),
      shared_(info.domain_attr == nullptr || info.domain_attr->threading != FI_THREAD_DOMAIN),
      fabric_(fabric.use()) {
    require_supported(info, FI_EINVAL);
    static constinit auto table = [] {
        auto calls = unsupported<fi_ops_domain>();
        calls.av_open = direct<&AddressVector::open<Domain, fi_av_attr>>;
        calls.cq_open = direct<&CompletionQueue::open<Domain, fi_cq_attr>>;
        calls.cntr_open = direct<&Counter::open<Domain, fi_cntr_attr>>;
        calls.endpoint = direct<&Endpoint::open<Domain, fi_info>>;
        calls.query_atomic = [](auto...) { return -FI_EOPNOTSUPP; };
        return calls;
    }();
    static constinit fi_ops_mr registration{sizeof(fi_ops_mr), direct<&register_buffer>,
                                            direct<&register_vector>, direct<&register_described>};
    ops = &table;
    mr = &registration;
}

} // namespace tern::fabric
