// Asks librdmacm for path records, without ever waiting for it.
#pragma once

#include "verbs/path.hpp"

#include <rdma/rdma_cma.h>

namespace tern::verbs {

class Resolver {
public:
    explicit Resolver(const Port& port);

    // Throws Error if the question cannot even be put. The path outlives the resolver.
    void ask(Path& path);

    struct Answer {
        Path* path;
        std::vector<ibv_sa_path_rec> records; // the primary, and perhaps an alternate
        std::string trouble;                  // if there is none
    };
    std::optional<Answer> next_answer();

private:
    const Port& port_;
    Owned<rdma_event_channel, rdma_destroy_event_channel> channel_;
    std::map<Path*, Owned<rdma_cm_id, rdma_destroy_id>> questions_;
};

} // namespace tern::verbs
