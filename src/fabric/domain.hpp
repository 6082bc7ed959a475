// The fabric and the domain. Tern needs neither: they make the other objects, and a domain holds their lock.
#pragma once

#include "fabric/object.hpp"

#include <rdma/fi_domain.h>

#include <mutex>

namespace tern::fabric {

class Fabric : public Object<Fabric, fid_fabric> {
public:
    explicit Fabric(void* context);
};

class Domain : public Object<Domain, fid_domain> {
public:
    Domain(Fabric& fabric, const fi_info& info, void* context);

    // Whether several threads may be inside the domain's objects at once.
    [[nodiscard]] bool is_shared() const { return shared_; }

    [[nodiscard]] std::unique_lock<std::mutex> lock() {
        return shared_ ? std::unique_lock(mutex_) : std::unique_lock<std::mutex>();
    }

private:
    bool shared_;
    std::mutex mutex_;
    Use<Fabric> fabric_;
};

// An object that a domain made.
template <typename Self, typename Handle>
class Resource : public Object<Self, Handle> {
public:
    [[nodiscard]] Domain& domain() const { return *domain_; }

protected:
    Resource(Domain& domain, std::size_t object_class, void* context)
        : Object<Self, Handle>(object_class, context), domain_(domain.use()) {}

private:
    Use<Domain> domain_;
};

} // namespace tern::fabric
