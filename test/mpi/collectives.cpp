// Every collective against what each rank can work out alone, with messages on both sides of each
// algorithm's threshold, in place and not, with contiguous and scattered types.
#include "job.hpp"

#include <algorithm>
#include <array>
#include <complex>
#include <cstdint>

using namespace job;

namespace {

using Values = std::vector<unsigned>;

constexpr unsigned gap = 0xdead;

Values values_of(int count, int from, int to = 0) {
    Values values(count);
    for (unsigned value = from * 7919 + to * 104'729; unsigned& place : values) place = value += 0x01010107;
    return values;
}

struct Trial {
    int count;
    int root;
    bool in_place;
    int stride; // 2 for a type with a gap after each value
    MPI_Datatype type;

    [[nodiscard]] Values laid_out(const Values& values) const {
        Values memory(values.size() * stride + 1, gap);
        for (std::size_t i = 0; i < values.size(); ++i) memory[i * stride] = values[i];
        return memory;
    }

    [[nodiscard]] Values room(int values) const { return laid_out(Values(values, gap)); }
    [[nodiscard]] void* or_in_place(Values& values, bool may = true) const {
        return in_place && may ? MPI_IN_PLACE : values.data();
    }

    // Uneven, and sometimes nothing.
    [[nodiscard]] int varied(int one, int other = 0) const { return count * ((one + other + root) % 3) / 2; }
};

void for_each_trial(void (*run)(const Trial&), int longest = 20'011) {
    MPI_Datatype spaced = MPI_DATATYPE_NULL;
    MPI_Type_create_resized(MPI_UNSIGNED, 0, 2 * sizeof(unsigned), &spaced);
    MPI_Type_commit(&spaced);
    int turn = 0;
    for (const int count : {0, 1, 37, 700, size > 8 ? 4099 : longest}) {
        for (const bool in_place : {false, true}) {
            run({count, turn++ % size, in_place, 1, MPI_UNSIGNED});
            run({count, (size - 1) * in_place, in_place, 2, spaced});
        }
    }
    MPI_Type_free(&spaced);
}

// Each rank's part of a buffer, in rank order or in the reverse.
struct Parts {
    std::vector<int> counts = std::vector<int>(size);
    std::vector<int> starts = std::vector<int>(size);
    int total = 0;

    Parts(auto count_of_rank, bool reversed) {
        for (int i = 0; i < size; ++i) {
            const int other = reversed ? size - 1 - i : i;
            starts[other] = std::exchange(total, total + (counts[other] = count_of_rank(other)));
        }
    }

    // With `only`, the other parts are gaps.
    [[nodiscard]] Values filled(auto part, int only = -1) const {
        Values all(total, gap);
        for (int other = 0; other < size; ++other)
            if (only < 0 || other == only)
                std::ranges::copy(part(counts[other], other), all.begin() + starts[other]);
        return all;
    }
};

void check_rooted_and_allgather(const Trial& t, bool varies) {
    const Parts parts([&](int other) { return varies ? t.varied(other) : t.count; },
                      varies && t.root % 2 == 1);
    const auto part = [](int count, int other) { return values_of(count, other); };
    const int* counts = parts.counts.data();
    const int* starts = parts.starts.data();
    const int count = counts[rank];
    const bool is_root = rank == t.root;
    Values own = t.laid_out(values_of(count, rank));
    const Values all = t.laid_out(parts.filled(part));
    const Values before = t.in_place ? t.laid_out(parts.filled(part, rank)) : t.room(parts.total);

    Values in = before;
    if (varies)
        MPI_Gatherv(t.or_in_place(own, is_root), count, t.type, in.data(), counts, starts, t.type, t.root,
                    comm);
    else
        MPI_Gather(t.or_in_place(own, is_root), count, t.type, in.data(), count, t.type, t.root, comm);
    CHECK(in == (is_root ? all : before));

    in = before;
    if (varies)
        MPI_Allgatherv(t.or_in_place(own), count, t.type, in.data(), counts, starts, t.type, comm);
    else
        MPI_Allgather(t.or_in_place(own), count, t.type, in.data(), count, t.type, comm);
    CHECK(in == all);

    in = t.room(count);
    const void* out = is_root ? all.data() : nullptr;
    if (varies)
        MPI_Scatterv(out, counts, starts, t.type, t.or_in_place(in, is_root), count, t.type, t.root, comm);
    else
        MPI_Scatter(out, count, t.type, t.or_in_place(in, is_root), count, t.type, t.root, comm);
    CHECK(in == (is_root && t.in_place ? t.room(count) : own));
}

enum class Form { even, varied, typed };

void check_alltoall(const Trial& t, Form form) {
    const Parts parts([&](int other) { return form == Form::even ? t.count : t.varied(rank, other); },
                      form != Form::even);
    Values out =
        t.laid_out(parts.filled([](int count, int other) { return values_of(count, rank + count, other); }));
    Values in = t.in_place ? out : t.room(parts.total);
    const int* counts = parts.counts.data();
    std::vector<int> starts = parts.starts;
    if (form == Form::even)
        MPI_Alltoall(t.or_in_place(out), t.count, t.type, in.data(), t.count, t.type, comm);
    if (form == Form::varied)
        MPI_Alltoallv(t.or_in_place(out), counts, starts.data(), t.type, in.data(), counts, starts.data(),
                      t.type, comm);
    if (form == Form::typed) {
        const std::vector types(size, t.type);
        for (int& start : starts) start *= t.stride * static_cast<int>(sizeof(unsigned));
        MPI_Alltoallw(t.or_in_place(out), counts, starts.data(), types.data(), in.data(), counts,
                      starts.data(), types.data(), comm);
    }
    CHECK(in == t.laid_out(parts.filled(
                    [](int count, int other) { return values_of(count, other + count, rank); })));
}

// Composes the maps x -> ax + b, with a and b in a value's two halves: associative, but not commutative.
unsigned compose(unsigned first, unsigned second) {
    return ((first >> 16 | 1) * (second >> 16 | 1)) << 16 |
           (((first & 0xffff) * (second >> 16 | 1) + second) & 0xffff);
}

void compose_spaced(void* in, void* inout, int* count, MPI_Datatype*) {
    auto* second = static_cast<unsigned*>(inout);
    for (int i = 0; i < 2 * *count; i += 2) second[i] = compose(static_cast<unsigned*>(in)[i], second[i]);
}

// A sum of the contiguous type, or a composition of the scattered one, over the first `ranks` ranks.
Values reduced(const Trial& t, int count, int ranks) {
    Values total = values_of(count, 0);
    for (int other = 1; other < ranks; ++other)
        std::ranges::transform(total, values_of(count, other), total.begin(),
                               [&](unsigned a, unsigned b) { return t.stride == 1 ? a + b : compose(a, b); });
    return total;
}

void check_reductions(const Trial& t) {
    MPI_Op op = MPI_SUM;
    if (t.stride == 2) MPI_Op_create(compose_spaced, false, &op);
    Values own = t.laid_out(values_of(t.count, rank));
    const Values before = t.in_place ? own : t.room(t.count);
    const Values total = reduced(t, t.count, size);
    Values in = before;
    MPI_Allreduce(t.or_in_place(own), in.data(), t.count, t.type, op, comm);
    CHECK(in == t.laid_out(total));
    in = before;
    MPI_Reduce(t.or_in_place(own, rank == t.root), rank == t.root ? in.data() : nullptr, t.count, t.type, op,
               t.root, comm);
    CHECK(in == (rank == t.root ? t.laid_out(total) : before));
    in = before;
    MPI_Scan(t.or_in_place(own), in.data(), t.count, t.type, op, comm);
    CHECK(in == t.laid_out(reduced(t, t.count, rank + 1)));
    in = before;
    MPI_Exscan(t.or_in_place(own), in.data(), t.count, t.type, op, comm);
    CHECK(in == (rank == 0 ? before : t.laid_out(reduced(t, t.count, rank))));

    for (const bool varies : {false, true}) {
        const Parts parts([&](int other) { return (varies ? t.varied(other) : t.count) / size; }, false);
        const int count = parts.counts[rank];
        in = before;
        if (varies)
            MPI_Reduce_scatter(t.or_in_place(own), in.data(), parts.counts.data(), t.type, op, comm);
        else
            MPI_Reduce_scatter_block(t.or_in_place(own), in.data(), count, t.type, op, comm);
        for (int i = 0; i < count; ++i) CHECK_EQ(in[i * t.stride], total[parts.starts[rank] + i]);
    }
    CHECK(own == t.laid_out(values_of(t.count, rank)));
    if (op != MPI_SUM) MPI_Op_free(&op);
}

template <typename T>
T applied(MPI_Op op, MPI_Datatype type, T left, T right) {
    std::vector<T> in(19, left);
    std::vector<T> inout(19, right);
    MPI_Reduce_local(in.data(), inout.data(), 19, type, op);
    CHECK(inout.front() == inout.back());
    return inout.back();
}

template <typename T>
void check_numbers(MPI_Datatype type) {
    const auto minus_three = static_cast<T>(-3);
    CHECK(applied<T>(MPI_SUM, type, 6, minus_three) == 3);
    CHECK(applied<T>(MPI_PROD, type, minus_three, minus_three) == 9);
    CHECK(applied<T>(MPI_MIN, type, 6, minus_three) == std::min<T>(6, minus_three));
    CHECK(applied<T>(MPI_MAX, type, 6, minus_three) == std::max<T>(6, minus_three));
    if constexpr (std::is_integral_v<T>) {
        for (const auto& [op, result] : {std::pair{MPI_BAND, 2},
                                         {MPI_BOR, 7},
                                         {MPI_BXOR, 5},
                                         {MPI_LAND, 1},
                                         {MPI_LOR, 1},
                                         {MPI_LXOR, 0}})
            CHECK(applied<T>(op, type, 6, 3) == static_cast<T>(result));
    }
}

template <typename T>
void check_locations(MPI_Datatype type) {
    struct Pair {
        T value;
        int index;
        bool operator==(const Pair&) const = default;
    };
    CHECK(applied<Pair>(MPI_MINLOC, type, {2, 5}, {3, 1}) == Pair{2, 5});
    std::array<Pair, 2> pairs{{{static_cast<T>(rank), rank}, {1, size - rank}}};
    MPI_Allreduce(MPI_IN_PLACE, pairs.data(), 2, type, MPI_MAXLOC, comm);
    CHECK(pairs[0] == Pair{static_cast<T>(size - 1), size - 1} && pairs[1] == Pair{1, 1});
}

} // namespace

CASE(collective_barrier_holds_everyone_back) {
    for (const int late : {0, size - 1}) {
        double arrival = MPI_Wtime() + (rank == late ? 0.01 : 0); // the ranks share a clock here
        while (MPI_Wtime() < arrival) {
        }
        MPI_Barrier(comm);
        const double departure = MPI_Wtime();
        MPI_Bcast(&arrival, 1, MPI_DOUBLE, late, comm);
        CHECK_GE(departure, arrival);
    }
}

CASE(collective_broadcast) {
    for_each_trial(
        [](const Trial& t) {
            const Values expected = values_of(t.count, t.root);
            Values memory = rank % 2 ? t.room(t.count) : Values(t.count); // the ranks' types differ
            if (rank == t.root) memory = rank % 2 ? t.laid_out(expected) : expected;
            MPI_Bcast(memory.data(), t.count, rank % 2 ? t.type : MPI_UNSIGNED, t.root, comm);
            CHECK(memory == (rank % 2 ? t.laid_out(expected) : expected));
        },
        300'007);
}

CASE(collective_gather_scatter_and_allgather) {
    for_each_trial(
        [](const Trial& t) {
            for (const bool varies : {false, true}) check_rooted_and_allgather(t, varies);
        },
        size <= 4 ? 70'001 : 20'011);
}

CASE(collective_alltoall) {
    for_each_trial(
        [](const Trial& t) {
            for (const Form form : {Form::even, Form::varied, Form::typed}) check_alltoall(t, form);
        },
        size <= 3 ? 140'001 : 20'011);
}

CASE(collective_reductions) { for_each_trial(check_reductions, size <= 3 ? 250'007 : 20'011); }

CASE(collective_sums_of_reals_agree_to_the_bit) {
    for (const int count : {3, 9001}) {
        std::vector<double> values(count, 1.0 / (rank + 3));
        MPI_Allreduce(MPI_IN_PLACE, values.data(), count, MPI_DOUBLE, MPI_SUM, comm);
        std::vector<double> first = values;
        MPI_Bcast(first.data(), count, MPI_DOUBLE, 0, comm);
        CHECK(values == first);
    }
}

// Each call leaves the board to the next while slower ranks still read it.
CASE(collective_calls_of_every_kind_follow_one_another) {
    const int count = 2100 * size;
    struct Pair {
        double value;
        int index;
    };
    for (int turn = 0; turn < 6; ++turn) {
        const Trial t{count + turn, turn % size, turn % 2 == 1, 1, MPI_UNSIGNED};
        std::vector<Pair> pairs(t.count); // with gaps
        for (int i = 0; i < t.count; ++i) pairs[i] = {double((i + rank) % size), rank};
        MPI_Allreduce(MPI_IN_PLACE, pairs.data(), t.count, MPI_DOUBLE_INT, MPI_MINLOC, comm);
        Values values = values_of(33'000, turn + rank - t.root);
        MPI_Bcast(values.data(), 33'000, MPI_UNSIGNED, t.root, comm);
        for (const int each : {600, 601, 602, 700, 701}) // some share a layout
            check_alltoall({each, t.root, t.in_place, 1, MPI_UNSIGNED}, Form::even);
        CHECK(values == values_of(33'000, turn));
        for (int i = 0; i < t.count; ++i) CHECK(pairs[i].value == 0 && (i + pairs[i].index) % size == 0);
    }
}

CASE(predefined_operations) {
    check_numbers<signed char>(MPI_SIGNED_CHAR);
    check_numbers<std::uint8_t>(MPI_UINT8_T);
    check_numbers<short>(MPI_SHORT);
    check_numbers<unsigned short>(MPI_UNSIGNED_SHORT);
    check_numbers<int>(MPI_INT);
    check_numbers<std::uint32_t>(MPI_UINT32_T);
    check_numbers<long>(MPI_LONG);
    check_numbers<unsigned long long>(MPI_UNSIGNED_LONG_LONG);
    check_numbers<float>(MPI_FLOAT);
    check_numbers<double>(MPI_DOUBLE);
    check_numbers<long double>(MPI_LONG_DOUBLE);
    CHECK(applied<std::complex<float>>(MPI_PROD, MPI_C_FLOAT_COMPLEX, {1, 2}, {3, 4}) ==
          std::complex<float>(-5, 10));
    CHECK(applied<std::complex<double>>(MPI_SUM, MPI_CXX_DOUBLE_COMPLEX, {1, 2}, {3, 4}) ==
          std::complex<double>(4, 6));
    check_locations<short>(MPI_SHORT_INT);
    check_locations<int>(MPI_2INT);
    check_locations<long>(MPI_LONG_INT);
    check_locations<float>(MPI_FLOAT_INT);
    check_locations<double>(MPI_DOUBLE_INT);
    check_locations<long double>(MPI_LONG_DOUBLE_INT);
}

CASE(collective_ties_have_the_same_winner_on_every_rank) {
    using Entry = std::array<int, 2>; // a score, and whose it is
    const auto keep_best = [](void* left, void* right, int*, MPI_Datatype*) {
        const Entry& challenger = *static_cast<Entry*>(left);
        Entry& best = *static_cast<Entry*>(right);
        if (challenger[0] > best[0]) best = challenger;
    };
    MPI_Op op = MPI_OP_NULL;
    MPI_Op_create(keep_best, 1, &op);
    const Entry own{7, rank};
    Entry winner{};
    MPI_Allreduce(own.data(), winner.data(), 1, MPI_2INT, op, comm);
    Entry roots = winner;
    MPI_Bcast(roots.data(), 1, MPI_2INT, 0, comm);
    CHECK(winner == roots);
    MPI_Op_free(&op);
}
