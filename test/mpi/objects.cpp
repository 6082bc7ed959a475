// Communicators, groups, topologies, attributes, info objects and error handlers.
#include "job.hpp"

#include <array>
#include <climits>

using namespace job;

namespace {

// What an inquiry with one int result says.
template <typename... Parameters>
int ask(int (*call)(Parameters...), auto... arguments) {
    int result = -12345;
    call(arguments..., &result);
    return result;
}

// Each member's rank in the job. Frees the communicator.
std::vector<int> members_of(MPI_Comm part) {
    if (part == MPI_COMM_NULL) return {};
    std::vector<int> members(ask(MPI_Comm_size, part));
    MPI_Allgather(&rank, 1, MPI_INT, members.data(), 1, MPI_INT, part);
    CHECK_EQ(members[ask(MPI_Comm_rank, part)], rank);
    MPI_Comm_free(&part);
    return members;
}

std::vector<int> members_of(MPI_Group group) {
    MPI_Group everyone = MPI_GROUP_NULL;
    MPI_Comm_group(comm, &everyone);
    const int count = ask(MPI_Group_size, group);
    std::vector<int> members(count);
    MPI_Group_translate_ranks(group, count, pattern(count, 0).data(), everyone, members.data());
    MPI_Group_free(&everyone);
    MPI_Group_free(&group);
    return members;
}

std::vector<int> ranks_where(auto wanted) {
    std::vector<int> ranks = pattern(size, 0);
    std::erase_if(ranks, [&](int other) { return !wanted(other); });
    return ranks;
}

bool is_even(int other) { return other % 2 == 0; }
bool is_odd(int other) { return other % 2 == 1; }

} // namespace

CASE(a_split_orders_by_key_and_statuses_use_its_ranks) {
    MPI_Comm part = MPI_COMM_NULL;
    MPI_Comm_split(comm, 0, -rank, &part);
    CHECK_EQ(ask(MPI_Comm_compare, comm, part), size > 1 ? MPI_SIMILAR : MPI_CONGRUENT);
    MPI_Status status{};
    int sender = rank;
    MPI_Sendrecv_replace(&sender, 1, MPI_INT, next, 0, MPI_ANY_SOURCE, 0, part, &status);
    CHECK_EQ(status.MPI_SOURCE, size - 1 - sender);
    MPI_Comm_free(&part);
    MPI_Comm_split(comm, is_even(rank) ? 5 : MPI_UNDEFINED, 0, &part);
    CHECK(members_of(part) == (is_even(rank) ? ranks_where(is_even) : std::vector<int>{}));
    MPI_Comm_split_type(comm, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &part);
    CHECK(members_of(part) == pattern(size, 0));
}

CASE(a_freed_communicators_messages_reach_no_later_one) {
    MPI_Comm old = MPI_COMM_NULL;
    for (int i = 0; i < rank; ++i) { // so that the ranks' contexts differ
        MPI_Comm_dup(MPI_COMM_SELF, &old);
        MPI_Comm_free(&old);
    }
    MPI_Comm_dup(comm, &old);
    MPI_Send(&rank, 1, MPI_INT, next, 0, old);
    MPI_Probe(previous, 0, old, MPI_STATUS_IGNORE);
    MPI_Comm_free(&old);
    for (int i = 0; i <= size; ++i) {
        MPI_Comm fresh = MPI_COMM_NULL;
        MPI_Comm_dup(comm, &fresh);
        int found = -1;
        MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, fresh, &found, MPI_STATUS_IGNORE);
        CHECK_EQ(found, 0);
        MPI_Comm_free(&fresh);
    }
}

CASE(groups_are_ordered_sets) {
    MPI_Group all = MPI_GROUP_NULL;
    MPI_Group evens = MPI_GROUP_NULL;
    MPI_Group odds = MPI_GROUP_NULL;
    MPI_Group made = MPI_GROUP_NULL;
    MPI_Comm_group(comm, &all);
    int range[1][3] = {{0, size - 1, 2}};
    MPI_Group_range_incl(all, 1, range, &evens);
    MPI_Group_difference(all, evens, &odds);
    MPI_Group_intersection(evens, odds, &made);
    CHECK(made == MPI_GROUP_EMPTY);
    MPI_Group_union(odds, all, &made);
    CHECK_EQ(ask(MPI_Group_compare, made, all), size > 1 ? MPI_SIMILAR : MPI_IDENT);
    CHECK_EQ(members_of(made)[size / 2], 0);
    CHECK_EQ(ask(MPI_Group_rank, evens), is_even(rank) ? rank / 2 : int{MPI_UNDEFINED});
    MPI_Group_excl(all, 1, &rank, &made);
    CHECK(members_of(made) == ranks_where([](int other) { return other != rank; }));

    MPI_Comm part = MPI_COMM_NULL;
    MPI_Comm_create(comm, is_even(rank) ? evens : odds, &part);
    CHECK(members_of(part) == ranks_where(is_even(rank) ? is_even : is_odd));
    if (is_odd(rank)) {
        MPI_Comm_create_group(comm, odds, INT_MAX, &part);
        CHECK(members_of(part) == ranks_where(is_odd));
    }
    return_errors();
    const std::array twice{0, 0};
    CHECK_REFUSED(MPI_Group_incl(all, 2, twice.data(), &made), MPI_ERR_RANK, "twice");
    for (MPI_Group* group : {&all, &evens, &odds}) MPI_Group_free(group);
}

CASE(an_intercommunicator_names_the_other_group) {
    return_errors();
    CHECK_REFUSED(MPI_Comm_remote_size(comm, &size), MPI_ERR_COMM, "not an intercommunicator");
    if (size == 1) return;
    const auto others = ranks_where(is_even(rank) ? is_odd : is_even);
    MPI_Comm side = MPI_COMM_NULL;
    MPI_Comm first = MPI_COMM_NULL;
    MPI_Comm both = MPI_COMM_NULL;
    MPI_Comm_split(comm, rank % 2, 0, &side);
    MPI_Intercomm_create(side, 0, comm, others[0], 9, &first);
    MPI_Comm_dup(first, &both);
    MPI_Group remote = MPI_GROUP_NULL;
    MPI_Comm_remote_group(both, &remote);
    CHECK(members_of(remote) == others);
    CHECK_EQ(ask(MPI_Comm_rank, both), rank / 2);
    if (rank / 2 < std::ssize(others)) {
        int value = rank;
        MPI_Status status{};
        MPI_Sendrecv_replace(&value, 1, MPI_INT, rank / 2, 0, MPI_ANY_SOURCE, 0, both, &status);
        CHECK(value == (rank ^ 1) && status.MPI_SOURCE == rank / 2);
    }
    CHECK_EQ(MPI_Barrier(both), int{MPI_SUCCESS});
    CHECK_REFUSED(MPI_Bcast(nullptr, 0, MPI_INT, 0, both), MPI_ERR_UNSUPPORTED_OPERATION,
                  "intercommunicator");
    MPI_Comm merged = MPI_COMM_NULL;
    MPI_Intercomm_merge(both, is_even(rank), &merged);
    CHECK_EQ(members_of(merged)[size / 2], 0);
    for (MPI_Comm* made : {&side, &first, &both}) MPI_Comm_free(made);
}

CASE(a_grid_wraps_only_where_it_is_periodic) {
    std::array<int, 3> balanced{0, 0, 0};
    MPI_Dims_create(360, 3, balanced.data());
    CHECK(balanced == std::array{9, 8, 5});
    std::array<int, 2> sizes{};
    const std::array periods{1, 0};
    MPI_Dims_create(size, 2, sizes.data());
    MPI_Comm grid = MPI_COMM_NULL;
    MPI_Cart_create(comm, 2, sizes.data(), periods.data(), true, &grid);
    CHECK_EQ(ask(MPI_Topo_test, grid), int{MPI_CART});
    std::array<int, 2> here{};
    MPI_Cart_coords(grid, rank, 2, here.data());
    CHECK(here == std::array{rank / sizes[1], rank % sizes[1]});
    CHECK_EQ(ask(MPI_Cart_rank, grid, std::array{here[0] - sizes[0], here[1]}.data()), rank);
    int source = 0;
    CHECK_EQ(ask(MPI_Cart_shift, grid, 0, 1, &source), (rank + sizes[1]) % size);
    CHECK_EQ(ask(MPI_Cart_shift, grid, 1, 1, &source),
             here[1] + 1 < sizes[1] ? rank + 1 : int{MPI_PROC_NULL});
    CHECK_EQ(source, here[1] > 0 ? rank - 1 : int{MPI_PROC_NULL});
    MPI_Comm column = MPI_COMM_NULL;
    MPI_Cart_sub(grid, periods.data(), &column);
    CHECK(members_of(column) == ranks_where([&](int other) { return other % sizes[1] == here[1]; }));
    MPI_Comm_free(&grid);
}

CASE(attributes_follow_their_callbacks) {
    int* value = nullptr;
    CHECK(ask(MPI_Comm_get_attr, comm, int{MPI_TAG_UB}, &value) && *value == INT_MAX);
    const auto count_deletion = [](MPI_Comm, int, void* counter, void*) {
        return ++*static_cast<int*>(counter), 0;
    };
    std::array<int, 2> keys{};
    std::array<int, 2> deletions{};
    MPI_Comm_create_keyval(MPI_COMM_DUP_FN, count_deletion, &keys[0], nullptr);
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, count_deletion, &keys[1], nullptr);
    for (const int i : {0, 1, 1}) MPI_Comm_set_attr(comm, keys[i], &deletions[i]);
    CHECK(deletions == std::array{0, 1});
    MPI_Comm copy = MPI_COMM_NULL;
    MPI_Comm_dup(comm, &copy);
    CHECK(ask(MPI_Comm_get_attr, copy, keys[0], &value) && value == &deletions[0]);
    CHECK(!ask(MPI_Comm_get_attr, copy, keys[1], &value));
    for (int& key : keys) {
        MPI_Comm_delete_attr(comm, key);
        MPI_Comm_free_keyval(&key);
    }
    MPI_Comm_free(&copy);
    CHECK(deletions == std::array{2, 2});
}

CASE(names_and_info_keep_their_text) {
    std::array<char, MPI_MAX_OBJECT_NAME> text{};
    MPI_Comm_set_name(comm, " ring  ");
    CHECK_EQ(ask(MPI_Comm_get_name, comm, text.data()), 5);
    ask(MPI_Type_get_name, MPI_DOUBLE_INT, text.data());
    CHECK_EQ(std::string(text.data()), "MPI_DOUBLE_INT");
    MPI_Info info = MPI_INFO_NULL;
    MPI_Info_create(&info);
    MPI_Info_set(info, "colour", "red");
    MPI_Info_set(info, "colour", "green");
    int capacity = 4;
    CHECK(ask(MPI_Info_get_string, info, "colour", &capacity, text.data()) && capacity == 6);
    CHECK_EQ(std::string(text.data()), "gre");
    CHECK(MPI_Info_fromint(MPI_Info_toint(info)) == info);
    MPI_Info_delete(info, "colour");
    CHECK_EQ(ask(MPI_Info_get_nkeys, info), 0);
    MPI_Info_free(&info);
}

CASE(a_new_communicator_inherits_its_error_handler) {
    static std::pair<MPI_Comm, int> seen;
    MPI_Errhandler handler = MPI_ERRHANDLER_NULL;
    struct Handler {
        static void call(MPI_Comm* on, int* code, ...) { seen = {*on, *code}; }
    };
    MPI_Comm_create_errhandler(Handler::call, &handler);
    MPI_Comm_set_errhandler(comm, handler);
    MPI_Errhandler_free(&handler);
    MPI_Comm copy = MPI_COMM_NULL;
    MPI_Comm_dup(comm, &copy);
    CHECK_EQ(MPI_Send(nullptr, 0, MPI_INT, 0, -5, copy), int{MPI_ERR_TAG});
    CHECK(seen == std::pair<MPI_Comm, int>(copy, MPI_ERR_TAG));
    const int added_class = ask(MPI_Add_error_class);
    const int code = ask(MPI_Add_error_code, added_class);
    MPI_Add_error_string(code, "out of cheese");
    MPI_Comm_call_errhandler(copy, code);
    CHECK(seen.second == code && ask(MPI_Error_class, code) == added_class &&
          text_of(code) == "out of cheese");
    MPI_Comm_free(&copy);
}

CASE(allocated_memory_carries_messages) {
    return_errors();
    int* values = nullptr;
    MPI_Alloc_mem(long_count * sizeof(int), MPI_INFO_NULL, &values);
    std::iota(values, values + long_count, rank);
    MPI_Bcast(values, long_count, MPI_INT, 0, comm);
    CHECK_EQ(values[long_count - 1], long_count - 1);
    CHECK_REFUSED(MPI_Free_mem(values + 1), MPI_ERR_BASE, "MPI_Alloc_mem");
    CHECK_EQ(MPI_Free_mem(values), int{MPI_SUCCESS});
}
