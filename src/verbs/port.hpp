// An open port: one rail's device, protection domain and current address.
#pragma once

#include "base/context.hpp"
#include "verbs/choice.hpp"

namespace tern::verbs {

class Port {
public:
    Port(Context& context, const Candidate& candidate);
    Port(const Port&) = delete;

    [[nodiscard]] Context& context() const { return context_; }
    [[nodiscard]] const std::string& name() const { return name_; }
    [[nodiscard]] std::uint8_t number() const { return number_; }
    [[nodiscard]] ibv_context* device() const { return device_.get(); }
    [[nodiscard]] ibv_pd* domain() const { return domain_.get(); }
    [[nodiscard]] const ibv_device_attr& limits() const { return abilities_.orig_attr; }
    [[nodiscard]] const ibv_cq_moderation_caps& moderation() const { return abilities_.cq_mod_caps; }

    // No attribute says so, but only reliable connections have RDMA reads in flight.
    [[nodiscard]] bool has_connections() const { return limits().max_qp_rd_atom > 0; }
    // Adapters with datagrams alone, such as EFA, refuse unsignalled sends and complete in any order.
    [[nodiscard]] bool must_signal_all() const { return !has_connections(); }

    // As they were when the port was last active.
    [[nodiscard]] const PortTables& tables() const { return tables_; }
    [[nodiscard]] const GidEntry& gid() const { return gid_; }
    [[nodiscard]] const PartitionEntry& partition() const { return partition_; }
    [[nodiscard]] ibv_mtu mtu() const { return std::min(tables_.attributes.active_mtu, mtu_limit_); }
    [[nodiscard]] VerbsContact contact(std::uint32_t queue_pair) const;

    [[nodiscard]] bool up() const { return up_; }
    // Counts changes of address. Queue pairs and paths from an earlier epoch must be set up again.
    [[nodiscard]] unsigned epoch() const { return epoch_; }

    void limit_mtu(std::size_t bytes);
    void offer_bulk(bool rc, bool ud_zcopy);
    [[nodiscard]] bool offers_rc() const { return offers_rc_; }
    [[nodiscard]] bool offers_ud_zcopy() const { return offers_ud_zcopy_; }

    // Handles the device's asynchronous events.
    void take_events();
    void refresh();

private:
    [[nodiscard]] auto address() const;
    void adopt(PortTables tables);

    Context& context_;
    std::string name_;
    std::uint8_t number_;
    unsigned interface_;
    Owned<ibv_context, ibv_close_device> device_;
    Owned<ibv_pd, ibv_dealloc_pd> domain_;
    ibv_device_attr_ex abilities_{};

    PortTables tables_;
    GidEntry gid_;
    PartitionEntry partition_;
    ibv_mtu mtu_limit_;
    bool offers_rc_ = false;
    bool offers_ud_zcopy_ = false;
    bool up_ = true;
    bool dead_ = false;
    unsigned epoch_ = 0;
};

} // namespace tern::verbs
