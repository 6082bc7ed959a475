// Finds this host's ports, and chooses the rails among them.
#pragma once

#include "base/survey.hpp"
#include "verbs/addressing.hpp"

namespace tern::verbs {

struct Candidate {
    ibv_device* device;
    std::size_t device_number;
    std::uint8_t port;
    unsigned interface = 0; // the one by which TERN_DEVICES named it
    DeviceReport report;

    std::optional<PortTables> tables;
    tern_result_t fault = TERN_OK; // if it cannot be used; the report says why
};

class Choice {
public:
    // Throws TERN_ERR_SETTING if TERN_DEVICES names what does not exist.
    explicit Choice(const Settings& settings);

    [[nodiscard]] const std::vector<Candidate>& candidates() const { return candidates_; }
    // Whether TERN_DEVICES names any of them.
    [[nodiscard]] bool named() const { return named_; }
    // In order. Throws Error with the reasons if there is none, or if a named port cannot be used.
    [[nodiscard]] std::vector<const Candidate*> rails() const;

private:
    void examine(ibv_device& device, std::size_t number);
    void judge(Candidate& candidate) const;
    void choose_named(const std::string& name);
    void choose_best();
    void choose(Candidate& candidate, const char* reason);

    const Settings& settings_;
    Owned<ibv_device*, ibv_free_device_list> devices_;
    std::vector<Candidate> candidates_;
    std::vector<const Candidate*> rails_;
    bool named_ = false;
};

} // namespace tern::verbs
