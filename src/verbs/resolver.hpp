// Asks librdmacm for path records, without waiting for it, except to be destroyed.
#pragma once

#include "verbs/path.hpp"

#include <rdma/rdma_cma.h>

#include <future>
#include <list>

namespace tern::verbs {

class Resolver {
public:
    explicit Resolver(const Port& port);

    // Throws Error if the question cannot even be put. The path outlives the resolver.
    void ask(Path& path);

    // The answers to all that has been asked so far will name no path.
    void disown_questions();

    struct Answer {
        Path* path;
        std::vector<ibv_sa_path_rec> records; // the primary, and perhaps an alternate
        std::string trouble;                  // if there is none
    };
    std::optional<Answer> next_answer();

private:
    struct Question {
        Path* path;
        Owned<rdma_cm_id, rdma_destroy_id> id;
        int error = 0;
    };

    void start_routing();
    Answer conclude(const Question& question, rdma_cm_event_type event);

    const Port& port_;
    Owned<rdma_event_channel, rdma_destroy_event_channel> channel_;
    std::list<Question> questions_;
    std::vector<Question*> addressed_; // their routes are to be asked for next
    // A thread that asks for routes, and gives the questions that were refused. Nothing else touches an id
    // that it has, and it is joined before any is destroyed.
    std::future<std::vector<Question*>> routing_;
    std::vector<Question*> refused_;
};

} // namespace tern::verbs
