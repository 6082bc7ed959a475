// Random nests of every constructor, against type maps that are written out scalar by scalar.
#include "job.hpp"

#include <algorithm>
#include <array>
#include <climits>
#include <random>

using namespace job;

namespace {

struct Scalar {
    long offset;
    int bytes;
};

struct Model {
    MPI_Datatype handle = MPI_DATATYPE_NULL;
    std::vector<Scalar> scalars;
    long lower = LONG_MAX;
    long upper = LONG_MIN;
    bool resized = false;

    [[nodiscard]] long extent() const { return upper - lower; }

    void add(const Model& part, long count, long offset) {
        for (; count-- > 0; offset += part.extent()) {
            for (const Scalar scalar : part.scalars)
                scalars.push_back({scalar.offset + offset, scalar.bytes});
            if (part.resized && !std::exchange(resized, true)) lower = LONG_MAX, upper = LONG_MIN;
            if (resized && !part.resized) continue;
            lower = std::min(lower, part.lower + offset);
            upper = std::max(upper, part.upper + offset);
        }
    }

    void resize(long from, long length) { lower = from, upper = from + length, resized = true; }
};

class Generator {
public:
    explicit Generator(unsigned seed) : random_(seed) {}
    ~Generator() {
        for (MPI_Datatype& handle : made_) MPI_Type_free(&handle);
    }

    int between(int low, int high) { return low + static_cast<int>(random_() % (high - low + 1)); }

    Model type(int depth) {
        if (depth == 0) {
            const int bytes = 1 << between(0, 3);
            return {bytes == 1   ? MPI_CHAR
                    : bytes == 2 ? MPI_SHORT
                    : bytes == 4 ? MPI_INT
                                 : MPI_DOUBLE,
                    {{0, bytes}},
                    0,
                    bytes};
        }
        const Model made = derive(type(depth - 1), depth);
        made_.push_back(made.handle);
        return made;
    }

private:
    Model derive(const Model& old, int depth) {
        Model made;
        const int count = between(1, 3);
        const std::array lengths{between(1, depth == 1 ? 20 : 3), between(0, 2), between(1, 3)};
        const std::array places{between(-3, 3), between(4, 8), between(-9, 12)};
        const std::array<MPI_Aint, 3> offsets{8 * places[0], 8 * places[1], 8 * places[2]};
        switch (between(0, 7)) {
        case 0:
            MPI_Type_contiguous(lengths[0], old.handle, &made.handle);
            made.add(old, lengths[0], 0);
            break;
        case 1:
            MPI_Type_vector(count, lengths[0], lengths[0] + places[0], old.handle, &made.handle);
            for (int i = 0; i < count; ++i)
                made.add(old, lengths[0], i * old.extent() * (lengths[0] + places[0]));
            break;
        case 2:
            MPI_Type_create_hvector_c(count, lengths[0], offsets[2], old.handle, &made.handle);
            for (int i = 0; i < count; ++i) made.add(old, lengths[0], i * offsets[2]);
            break;
        case 3:
            MPI_Type_indexed(count, lengths.data(), places.data(), old.handle, &made.handle);
            for (int i = 0; i < count; ++i) made.add(old, lengths[i], places[i] * old.extent());
            break;
        case 4:
            MPI_Type_create_hindexed_block(count, lengths[2], offsets.data(), old.handle, &made.handle);
            for (int i = 0; i < count; ++i) made.add(old, lengths[2], offsets[i]);
            break;
        case 5:
            MPI_Type_create_resized(old.handle, offsets[0], offsets[1], &made.handle);
            made.add(old, 1, 0);
            made.resize(offsets[0], offsets[1]);
            break;
        case 6: return structure({old, type(0), type(depth - 1)}, lengths, offsets);
        default: return subarray(old);
        }
        return made;
    }

    static Model structure(const std::array<Model, 3>& fields, std::array<int, 3> lengths,
                           std::array<MPI_Aint, 3> offsets) {
        Model made;
        const std::array types{fields[0].handle, fields[1].handle, fields[2].handle};
        MPI_Type_create_struct(3, lengths.data(), offsets.data(), types.data(), &made.handle);
        for (int i = 0; i < 3; ++i) made.add(fields[i], lengths[i], offsets[i]);
        const int alignment = std::ranges::max(made.scalars, {}, &Scalar::bytes).bytes;
        while (!made.resized && made.extent() % alignment != 0) ++made.upper;
        return made;
    }

    Model subarray(const Model& old) {
        Model made;
        const std::array sizes{4, 5};
        const std::array starts{between(0, 2), between(0, 2)};
        const std::array lengths{between(1, 2), between(1, 3)};
        const int fast = between(0, 1);
        MPI_Type_create_subarray(2, sizes.data(), lengths.data(), starts.data(),
                                 fast == 1 ? MPI_ORDER_C : MPI_ORDER_FORTRAN, old.handle, &made.handle);
        for (int i = 0; i < lengths[!fast]; ++i)
            made.add(old, lengths[fast], ((starts[!fast] + i) * sizes[fast] + starts[fast]) * old.extent());
        made.resize(0, 20 * old.extent());
        return made;
    }

    std::mt19937 random_;
    std::vector<MPI_Datatype> made_;
};

template <typename T>
std::vector<T> packed(const std::vector<T>& values, int count, MPI_Datatype type) {
    int bytes = 0;
    int position = 0;
    MPI_Type_commit(&type);
    MPI_Pack_size(count, type, comm, &bytes);
    std::vector<T> result(bytes / sizeof(T));
    MPI_Pack(values.data(), count, type, result.data(), bytes, &position, comm);
    CHECK_EQ(position, bytes);
    return result;
}

void check_random_type(unsigned seed) {
    Generator generator(seed);
    Model type = generator.type(generator.between(1, 3));
    MPI_Type_commit(&type.handle);
    MPI_Aint lower = 0;
    MPI_Aint extent = 0;
    MPI_Type_get_extent(type.handle, &lower, &extent);
    CHECK_EQ(lower, type.lower);
    CHECK_EQ(extent, type.extent());

    const int count = generator.between(1, type.scalars.size() < 20 ? 300 : 3);
    Model all;
    all.add(type, count, 0);
    std::vector<long> places;
    for (const Scalar scalar : all.scalars)
        for (int i = 0; i < scalar.bytes; ++i) places.push_back(scalar.offset + i);
    const long first = std::ranges::min(places);
    const long last = std::ranges::max(places);
    std::vector<unsigned char> memory(last - first + 1);
    for (unsigned char& byte : memory) byte = static_cast<unsigned char>(generator.between(1, 255));
    void* origin = reinterpret_cast<void*>(reinterpret_cast<MPI_Aint>(memory.data()) - first);

    const auto bytes = static_cast<int>(places.size());
    std::vector<unsigned char> wire(bytes);
    MPI_Sendrecv(origin, count, type.handle, 0, 0, wire.data(), bytes, MPI_BYTE, 0, 0, MPI_COMM_SELF,
                 MPI_STATUS_IGNORE);
    CHECK(std::ranges::equal(wire, places, {}, {}, [&](long place) { return memory[place - first]; }));

    // A shorter message fills only its own scalars. Where scalars overlap, their bytes are equal.
    const int scalars = generator.between(0, static_cast<int>(all.scalars.size()));
    int sent = 0;
    for (int i = 0; i < scalars; ++i) sent += all.scalars[i].bytes;
    std::vector<unsigned char> expected(memory.size());
    for (int i = 0; i < sent; ++i) expected[places[i] - first] = wire[i];
    std::ranges::fill(memory, 0);
    MPI_Status status{};
    MPI_Sendrecv(wire.data(), sent, MPI_BYTE, 0, 0, origin, count, type.handle, 0, 0, MPI_COMM_SELF, &status);
    CHECK(memory == expected);
    int elements = -1;
    MPI_Get_elements(&status, type.handle, &elements);
    CHECK_EQ(elements, scalars);
    const auto each = static_cast<int>(type.scalars.size());
    CHECK_EQ(count_of(status, type.handle), scalars % each == 0 ? scalars / each : int{MPI_UNDEFINED});
}

} // namespace

CASE(random_types_match_their_model) {
    for (int seed = rank; seed < 600; seed += size) check_random_type(seed);
}

CASE(a_distributed_array_has_this_ranks_cells) {
    const std::array sizes{7, 5};
    const std::array<int, 2> distributions{MPI_DISTRIBUTE_CYCLIC, MPI_DISTRIBUTE_BLOCK};
    const std::array<int, 2> blocks{2, MPI_DISTRIBUTE_DFLT_DARG};
    const std::array grid{3, 2};
    for (int owner = 0; owner < 6; ++owner) {
        MPI_Datatype type = MPI_DATATYPE_NULL;
        MPI_Type_create_darray(6, owner, 2, sizes.data(), distributions.data(), blocks.data(), grid.data(),
                               MPI_ORDER_C, MPI_INT, &type);
        std::vector<int> expected = pattern(35, 0);
        std::erase_if(expected, [&](int cell) { return cell / 5 / 2 % 3 * 2 + cell % 5 / 3 != owner; });
        CHECK(packed(pattern(35, 0), 1, type) == expected);
        MPI_Type_free(&type);
    }
}

CASE(a_type_gives_back_its_arguments) {
    MPI_Datatype inner = every_other_int(2);
    MPI_Datatype outer = MPI_DATATYPE_NULL;
    MPI_Type_create_hvector(2, 1, 40, inner, &outer);
    MPI_Type_free(&inner);
    std::array<int, 4> envelope{};
    MPI_Type_get_envelope(outer, &envelope[0], &envelope[1], &envelope[2], &envelope[3]);
    CHECK(envelope == std::array<int, 4>{2, 1, 1, MPI_COMBINER_HVECTOR});
    std::array<int, 2> integers{};
    MPI_Aint stride = 0;
    MPI_Type_get_contents(outer, 2, 1, 1, integers.data(), &stride, &inner);
    CHECK(integers == std::array{2, 1} && stride == 40);
    CHECK(packed(pattern(3, 0), 1, inner) == std::vector{0, 2});
    MPI_Type_free(&inner);
    MPI_Type_free(&outer);
}

CASE(absolute_addresses_work_from_the_bottom) {
    int number = rank;
    double fraction = rank + 0.5;
    std::array<MPI_Aint, 2> addresses{};
    MPI_Get_address(&number, &addresses[0]);
    MPI_Get_address(&fraction, &addresses[1]);
    const std::array lengths{1, 1};
    const std::array types{MPI_INT, MPI_DOUBLE};
    MPI_Datatype both = MPI_DATATYPE_NULL;
    MPI_Type_create_struct(2, lengths.data(), addresses.data(), types.data(), &both);
    MPI_Type_commit(&both);
    MPI_Sendrecv_replace(MPI_BOTTOM, 1, both, next, 0, previous, 0, comm, MPI_STATUS_IGNORE);
    CHECK(number == previous && fraction == previous + 0.5);
    MPI_Type_free(&both);
}

CASE(sizes_beyond_an_int_are_kept_or_refused) {
    return_errors();
    MPI_Datatype huge = MPI_DATATYPE_NULL;
    MPI_Datatype impossible = MPI_DATATYPE_NULL;
    MPI_Type_vector_c(MPI_Count{1} << 40, 1, 2, MPI_INT, &huge);
    int narrow = 0;
    MPI_Count wide = 0;
    MPI_Type_size(huge, &narrow);
    MPI_Type_size_c(huge, &wide);
    CHECK(narrow == MPI_UNDEFINED && wide == MPI_Count{4} << 40);
    CHECK_REFUSED(MPI_Type_contiguous(INT_MAX, huge, &impossible), MPI_ERR_COUNT, "does not fit");
    int position = 2;
    CHECK_REFUSED(MPI_Pack(&narrow, 1, MPI_INT, &wide, 5, &position, comm), MPI_ERR_TRUNCATE, "past the end");
    MPI_Type_free(&huge);
}
