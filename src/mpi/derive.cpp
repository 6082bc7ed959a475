// The constructors of derived datatypes.
#include "mpi/datatype.hpp"
#include "mpi/entry.hpp"

#include <algorithm>
#include <ranges>

namespace tern::mpi {
namespace {

// Records a constructor's arguments in the order that the standard lists them. The large-count
// forms keep counts and addresses together, in a list of their own.
class Derivation {
public:
    Derivation(int combiner, bool is_large) : recipe_{combiner}, is_large_(is_large) {}
    Derivation(int combiner, MPI_Count) : Derivation(combiner, true) {}
    Derivation(int combiner, int) : Derivation(combiner, false) {}

    int integer(int value) { return recipe_.integers.emplace_back(value); }

    MPI_Count count(MPI_Count value) {
        return is_large_ ? recipe_.counts.emplace_back(value) : integer(static_cast<int>(value));
    }

    MPI_Count length(MPI_Count value) { return count(not_negative(value, "a count or length")); }

    MPI_Aint address(MPI_Aint value) {
        return is_large_ ? count(value) : recipe_.addresses.emplace_back(value);
    }

    TypeRef type(MPI_Datatype handle) { return recipe_.types.emplace_back(datatype(handle).map); }

    // Records each element of an array with one of the functions above.
    template <typename Result, typename Value>
    std::vector<Result> each(Result (Derivation::*record)(Value), const auto* values, MPI_Count n,
                             const char* name) {
        std::vector<Result> results;
        for (const auto value : array(values, n, name)) results.push_back((this->*record)(value));
        return results;
    }

    void finish(TypeBuilder builder, MPI_Datatype* result) {
        required(result, "newtype");
        const std::shared_ptr<TypeMap> map = builder.finish();
        map->recipe = std::move(recipe_);
        *result = (new Datatype{{}, map})->handle();
    }

private:
    Recipe recipe_;
    bool is_large_;
};

enum class Unit { elements, bytes };

void make_vector(Derivation made, MPI_Count count, MPI_Count length, MPI_Count stride, Unit unit,
                 MPI_Datatype old, MPI_Datatype* result) {
    const TypeRef type = made.type(old);
    made.length(count);
    const TypeRef block = TypeBuilder().add(type, made.length(length)).finish();
    const MPI_Aint step =
        unit == Unit::bytes ? made.address(stride) : product(made.count(stride), type->extent());
    made.finish(TypeBuilder().add(block, count, 0, step), result);
}

void make_indexed(Derivation& made, const std::vector<MPI_Count>& lengths, const auto* displacements,
                  Unit unit, MPI_Datatype old, MPI_Datatype* result) {
    const TypeRef type = made.type(old);
    TypeBuilder builder;
    for (std::size_t i = 0;
         const MPI_Count at : array(displacements, std::ssize(lengths), "the displacements"))
        builder.add(type, lengths[i++],
                    unit == Unit::bytes ? made.address(at) : product(made.count(at), type->extent()));
    made.finish(builder, result);
}

std::vector<MPI_Count> block_lengths(Derivation& made, MPI_Count count, const auto* lengths) {
    return made.each(&Derivation::length, lengths, made.length(count), "the block lengths");
}

std::vector<MPI_Count> block_lengths(Derivation& made, MPI_Count count, MPI_Count length) {
    made.length(count);
    return std::vector<MPI_Count>(count, made.length(length));
}

template <int combiner, Unit unit>
void vector(auto count, MPI_Count length, MPI_Count stride, MPI_Datatype old, MPI_Datatype* result) {
    make_vector({combiner, count}, count, length, stride, unit, old, result);
}

template <int combiner, Unit unit>
void indexed(auto count, auto lengths, const auto* displacements, MPI_Datatype old, MPI_Datatype* result) {
    Derivation made(combiner, count);
    make_indexed(made, block_lengths(made, count, lengths), displacements, unit, old, result);
}

template <bool is_large>
void resized(MPI_Datatype old, MPI_Aint lower, MPI_Aint extent, MPI_Datatype* result) {
    Derivation made(MPI_COMBINER_RESIZED, is_large);
    made.address(lower);
    made.address(extent);
    made.finish(TypeBuilder().add(made.type(old)).resize(lower, extent), result);
}

// Of one dimension of an array: blocks of `length` from `start`, `period` apart, up to `size`.
struct Selection {
    MPI_Count size;
    MPI_Count start;
    MPI_Count length;
    MPI_Count period;
};

TypeBuilder select(TypeRef type, std::vector<Selection> dimensions, int order) {
    if (dimensions.empty()) fail(MPI_ERR_DIMS, "an array needs at least one dimension");
    if (order != MPI_ORDER_C && order != MPI_ORDER_FORTRAN)
        fail(MPI_ERR_ARG, "the order is neither MPI_ORDER_C nor MPI_ORDER_FORTRAN");
    if (order == MPI_ORDER_C) std::ranges::reverse(dimensions);
    for (const auto [size, start, length, period] : dimensions) {
        const MPI_Aint unit = type->extent();
        const MPI_Aint extent = product(size, unit);
        const MPI_Count whole = size - start < length ? 0 : (size - start - length) / period + 1;
        const MPI_Count rest = start + whole * period;
        TypeBuilder builder;
        if (whole > 0)
            builder.add(TypeBuilder().add(type, length).finish(), whole, start * unit, product(period, unit));
        if (rest < size) builder.add(type, size - rest, rest * unit);
        type = builder.resize(0, extent).finish();
    }
    return TypeBuilder().add(type);
}

Selection distribute(MPI_Count size, int distribution, int block, int processes, int position) {
    if (size <= 0 || (block <= 0 && distribution != MPI_DISTRIBUTE_NONE))
        fail(MPI_ERR_ARG, "sizes and distribution arguments must be positive");
    const bool is_default = block == MPI_DISTRIBUTE_DFLT_DARG;
    MPI_Count length = block;
    switch (distribution) {
    case MPI_DISTRIBUTE_NONE: return {size, 0, size, size};
    case MPI_DISTRIBUTE_CYCLIC: length = is_default ? 1 : block; break;
    case MPI_DISTRIBUTE_BLOCK:
        length = is_default ? (size - 1) / processes + 1 : block;
        if (length * processes < size)
            fail(MPI_ERR_ARG, "{} blocks of {} do not cover {}", processes, length, size);
        break;
    default: fail(MPI_ERR_ARG, "{} is not one of the MPI_DISTRIBUTE_ kinds", distribution);
    }
    return {size, position * length, length, processes * length};
}

} // namespace

MPI_SIZED_FUNCTION(Type_contiguous, auto count, MPI_Datatype old, MPI_Datatype* result) {
    Derivation made(MPI_COMBINER_CONTIGUOUS, count);
    made.finish(TypeBuilder().add(made.type(old), made.length(count)), result);
}

// clang-format off
MPI_SIZED_ENTRY(Type_vector, (vector<MPI_COMBINER_VECTOR, Unit::elements>), 5)
MPI_SIZED_ENTRY(Type_create_hvector, (vector<MPI_COMBINER_HVECTOR, Unit::bytes>), 5)
MPI_SIZED_ENTRY(Type_indexed, (indexed<MPI_COMBINER_INDEXED, Unit::elements>), 5)
MPI_SIZED_ENTRY(Type_create_hindexed, (indexed<MPI_COMBINER_HINDEXED, Unit::bytes>), 5)
MPI_SIZED_ENTRY(Type_create_indexed_block, (indexed<MPI_COMBINER_INDEXED_BLOCK, Unit::elements>), 5)
MPI_SIZED_ENTRY(Type_create_hindexed_block, (indexed<MPI_COMBINER_HINDEXED_BLOCK, Unit::bytes>), 5)
MPI_ENTRY(Type_create_resized, resized<false>, 4)
MPI_ENTRY(Type_create_resized_c, resized<true>, 4)
// clang-format on

MPI_SIZED_FUNCTION(Type_create_struct, auto count, const auto* lengths, const auto* displacements,
                   const MPI_Datatype* handles, MPI_Datatype* result) {
    Derivation made(MPI_COMBINER_STRUCT, count);
    const auto counts = block_lengths(made, count, lengths);
    const auto offsets = made.each(&Derivation::address, displacements, count, "the displacements");
    const auto types = made.each(&Derivation::type, handles, count, "the types");
    TypeBuilder builder;
    for (const auto [type, length, offset] : std::views::zip(types, counts, offsets))
        builder.add(type, length, offset);
    made.finish(builder.pad(), result);
}

MPI_SIZED_FUNCTION(Type_create_subarray, int count, const auto* sizes, const auto* lengths,
                   const auto* starts, int order, MPI_Datatype old, MPI_Datatype* result) {
    Derivation made(MPI_COMBINER_SUBARRAY, sizeof *sizes > sizeof(int));
    made.each(&Derivation::length, sizes, made.integer(count), "the sizes");
    made.each(&Derivation::length, lengths, count, "the subsizes");
    made.each(&Derivation::length, starts, count, "the starts");
    std::vector<Selection> dimensions;
    for (int i = 0; i < count; ++i) {
        if (sizes[i] == 0 || lengths[i] > sizes[i] - starts[i])
            fail(MPI_ERR_ARG, "{} elements from {} do not fit in dimension {}, of size {}", lengths[i],
                 starts[i], i, sizes[i]);
        dimensions.push_back({sizes[i], starts[i], lengths[i], sizes[i]});
    }
    made.finish(select(made.type(old), std::move(dimensions), made.integer(order)), result);
}

MPI_SIZED_FUNCTION(Type_create_darray, int size, int rank, int count, const auto* sizes,
                   const int* distributions, const int* blocks, const int* processes, int order,
                   MPI_Datatype old, MPI_Datatype* result) {
    Derivation made(MPI_COMBINER_DARRAY, sizeof *sizes > sizeof(int));
    made.integer(size);
    if (made.integer(rank) < 0 || rank >= size)
        fail(MPI_ERR_RANK, "there is no rank {} among {}", rank, size);
    made.each(&Derivation::length, sizes, made.integer(count), "the sizes");
    made.each(&Derivation::integer, distributions, count, "the distributions");
    made.each(&Derivation::integer, blocks, count, "the distribution arguments");
    made.each(&Derivation::integer, processes, count, "the process grid");
    std::vector<Selection> dimensions;
    int rest = size;
    for (int i = 0; i < count; ++i) {
        if (processes[i] <= 0 || rest % processes[i] != 0 || (i == count - 1 && rest != processes[i]))
            fail(MPI_ERR_ARG, "the process grid does not have {} cells", size);
        rest /= processes[i];
        dimensions.push_back(
            distribute(sizes[i], distributions[i], blocks[i], processes[i], rank / rest % processes[i]));
    }
    made.finish(select(made.type(old), std::move(dimensions), made.integer(order)), result);
}

MPI_FUNCTION(Type_dup, MPI_Datatype old, MPI_Datatype* result) {
    Derivation made(MPI_COMBINER_DUP, false);
    made.finish(TypeBuilder().add(made.type(old)), result);
    Datatype& copy = datatype(*result);
    copy.committed = datatype(old).committed;
    try {
        datatype(old).labels.copy_attributes(old, copy.labels);
    } catch (const Failure&) {
        copy.labels.delete_attributes(std::exchange(*result, MPI_DATATYPE_NULL));
        delete &copy;
        throw;
    }
}

} // namespace tern::mpi
