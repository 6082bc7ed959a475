// Type maps, inquiries about them, and explicit packing.
#include "mpi/datatype.hpp"

#include "mpi/buffer.hpp"
#include "mpi/comm.hpp"
#include "mpi/entry.hpp"

#include <algorithm>

namespace tern::mpi {
namespace {

// Each is made when first used: most programs need two or three.
class PredefinedTypes {
public:
    ~PredefinedTypes() {
        for (auto& type : types_) delete type.load();
    }

    Datatype& operator[](std::size_t handle) {
        std::atomic<Datatype*>& slot = types_[handle - first_type_handle];
        if (Datatype* type = slot) [[likely]]
            return *type;
        std::unique_ptr<Datatype> made = make(handle);
        Datatype* other = nullptr;
        return slot.compare_exchange_strong(other, made.get()) ? *made.release() : *other;
    }

private:
    std::unique_ptr<Datatype> make(std::size_t handle) {
        const auto* about = std::ranges::find(predefined_types, handle, &Predefined::handle);
        if (about == predefined_types.end())
            fail(MPI_ERR_TYPE, "the datatype is {}",
                 handle == first_type_handle ? "MPI_DATATYPE_NULL" : "not valid");
        const auto map = about->family == Family::pair ? pair(*about) : scalar(*about);
        map->predefined = about;
        return std::unique_ptr<Datatype>(
            new Datatype{{}, map, true, {fmt::format("MPI_{}", about->name), {}}});
    }

    static std::shared_ptr<TypeMap> scalar(const Predefined& about) {
        auto map = std::make_shared<TypeMap>();
        map->run = {0, about.size};
        map->size = about.size;
        map->bounds = map->true_bounds = {0, about.size};
        const bool is_complex = about.family == Family::complex || about.family == Family::long_complex;
        map->alignment = is_complex ? about.size / 2 : about.size;
        map->scalars = 1;
        return map;
    }

    std::shared_ptr<TypeMap> pair(const Predefined& about) {
        const TypeRef& value = (*this)[about.value].map;
        const TypeRef& index = (*this)[about.index].map;
        return TypeBuilder().add(value).add(index, 1, std::max(value->size, index->size)).pad().finish();
    }

    std::array<std::atomic<Datatype*>, type_handles> types_{};
};

PredefinedTypes predefined;

void widen(Bounds& bounds, bool is_first, Bounds one, MPI_Aint first, MPI_Aint last) {
    const Bounds added{sum(one.lower, std::min(first, last)), sum(one.upper, std::max(first, last))};
    bounds =
        is_first ? added : Bounds{std::min(bounds.lower, added.lower), std::max(bounds.upper, added.upper)};
}

// Converts an amount at the start of an array of `type` from one measure, bytes or scalars, to the other.
MPI_Count convert(const TypeMap& type, MPI_Count amount, MPI_Count TypeMap::* from, MPI_Count TypeMap::* to) {
    if (type.size == 0) return 0;
    MPI_Count result = product(amount / type.*from, type.*to);
    amount %= type.*from;
    if (amount == 0) return result;
    for (const auto& [part, count] : type.signature) {
        if (amount < count * (*part).*from) {
            const MPI_Count rest = convert(*part, amount, from, to);
            return rest == MPI_UNDEFINED ? rest : result + rest;
        }
        amount -= count * (*part).*from;
        result += count * (*part).*to;
    }
    return MPI_UNDEFINED;
}

template <typename T>
void give(const std::vector<T>& values, T* results, MPI_Count capacity, const char* name) {
    if (capacity < std::ssize(values))
        fail(MPI_ERR_ARG, "there is room for {} {}, but the type has {}", capacity, name, values.size());
    std::ranges::copy(values, array(results, std::ssize(values), name).begin());
}

// The next `bytes` of a packed buffer.
std::byte* advance(const void* packed, MPI_Count size, auto* position, MPI_Count bytes) {
    const MPI_Count start = not_negative(required(position, "position"), "position", MPI_ERR_ARG);
    if (bytes > not_negative(size, "the size") - start)
        fail(MPI_ERR_TRUNCATE, "{} bytes at position {} go past the end of a buffer of {}", bytes, start,
             size);
    if (!packed && bytes > 0) fail(MPI_ERR_BUFFER, "the packed buffer is a null pointer");
    *position += bytes;
    return displaced(packed, start);
}

} // namespace

MPI_Count TypeMap::scalars_in(MPI_Count bytes) const {
    return convert(*this, bytes, &TypeMap::size, &TypeMap::scalars);
}

MPI_Count TypeMap::bytes_in(MPI_Count first_scalars) const {
    return convert(*this, first_scalars, &TypeMap::scalars, &TypeMap::size);
}

TypeBuilder& TypeBuilder::add(const TypeRef& type, MPI_Count count, MPI_Aint offset, MPI_Aint step) {
    if (count == 0) return *this;
    TypeMap& map = *map_;
    const MPI_Aint last = sum(offset, product(count - 1, step));
    if (type->resized || (!map.resized && type->size > 0))
        widen(map.bounds, map.resized ? false : type->resized || map.size == 0, type->bounds, offset, last);
    map.resized |= type->resized;
    if (type->size == 0) return *this;

    widen(map.true_bounds, map.size == 0, type->true_bounds, offset, last);
    map.size = sum(map.size, product(count, type->size));
    map.scalars += count * type->scalars;
    map.alignment = std::max(map.alignment, type->alignment);
    if (map.signature.empty() || map.signature.back().type != type) map.signature.push_back({type, 0});
    map.signature.back().count += count;
    Run run = type->run.repeated(count, step);
    run.offset += offset;
    append(layout_, std::move(run));
    return *this;
}

TypeBuilder& TypeBuilder::resize(MPI_Aint lower, MPI_Aint extent) {
    map_->bounds = {lower, sum(lower, extent)};
    map_->resized = true;
    return *this;
}

TypeBuilder& TypeBuilder::pad() {
    const MPI_Aint excess = map_->extent() % map_->alignment;
    if (!map_->resized && excess != 0) map_->bounds.upper += map_->alignment - excess;
    return *this;
}

std::shared_ptr<TypeMap> TypeBuilder::finish() {
    map_->run = fold(std::move(layout_));
    return map_;
}

Datatype& datatype(MPI_Datatype handle) {
    return number(handle) - first_type_handle < type_handles ? predefined[number(handle)]
                                                             : Datatype::from(handle);
}

const TypeMap& committed(MPI_Datatype handle) {
    const Datatype& type = datatype(handle);
    if (!type.committed) fail(MPI_ERR_TYPE, "the datatype has not been committed with MPI_Type_commit");
    return *type.map;
}

MPI_FUNCTION(Type_commit, MPI_Datatype* handle) {
    Datatype& type = datatype(required(handle, "the datatype"));
    if (!type.committed) type.committed = true;
}

MPI_FUNCTION(Type_free, MPI_Datatype* handle) {
    Datatype& type = Datatype::from(required(handle, "the datatype"));
    type.labels.delete_attributes(*handle);
    delete &type;
    *handle = MPI_DATATYPE_NULL;
}

MPI_SIZED_FUNCTION(Type_size, MPI_Datatype type, auto* size) {
    store_or_undefined(required(size, "size"), datatype(type).map->size);
}

MPI_SIZED_FUNCTION(Type_get_extent, MPI_Datatype type, auto* lower, auto* extent) {
    required(lower, "lb") = datatype(type).map->bounds.lower;
    required(extent, "extent") = datatype(type).map->extent();
}

MPI_SIZED_FUNCTION(Type_get_true_extent, MPI_Datatype type, auto* lower, auto* extent) {
    required(lower, "true_lb") = datatype(type).map->true_bounds.lower;
    required(extent, "true_extent") = datatype(type).map->true_bounds.extent();
}

MPI_ENTRY(Type_size_x, do_Type_size, 2)
MPI_ENTRY(Type_get_extent_x, do_Type_get_extent, 3)
MPI_ENTRY(Type_get_true_extent_x, do_Type_get_true_extent, 3)

MPI_FUNCTION(Type_get_envelope_c, MPI_Datatype type, auto* integers, auto* addresses, MPI_Count* counts,
             auto* types, int* combiner) {
    const Recipe& recipe = datatype(type).map->recipe;
    store_or_undefined(required(integers, "num_integers"), std::ssize(recipe.integers));
    store_or_undefined(required(addresses, "num_addresses"), std::ssize(recipe.addresses));
    store_or_undefined(required(counts, "num_large_counts"), std::ssize(recipe.counts));
    store_or_undefined(required(types, "num_datatypes"), std::ssize(recipe.types));
    required(combiner, "combiner") = recipe.combiner;
}

MPI_FUNCTION(Type_get_envelope, MPI_Datatype type, int* integers, int* addresses, int* types, int* combiner) {
    MPI_Count counts = 0;
    do_Type_get_envelope_c(type, integers, addresses, &counts, types, combiner);
    if (counts > 0)
        fail(MPI_ERR_TYPE, "a type that was made with large counts needs the _c form of this call");
}

MPI_FUNCTION(Type_get_contents_c, MPI_Datatype type, MPI_Count max_integers, MPI_Count max_addresses,
             MPI_Count max_counts, MPI_Count max_types, int* integers, MPI_Aint* addresses, MPI_Count* counts,
             MPI_Datatype* types) {
    const Recipe& recipe = Datatype::from(type).map->recipe;
    give(recipe.integers, integers, max_integers, "integers");
    give(recipe.addresses, addresses, max_addresses, "addresses");
    give(recipe.counts, counts, max_counts, "large counts");
    give(std::vector<MPI_Datatype>(recipe.types.size()), types, max_types, "datatypes");
    for (const TypeRef& map : recipe.types)
        *types++ =
            map->predefined ? type_handle(map->predefined->handle) : (new Datatype{{}, map, true})->handle();
}

MPI_FUNCTION(Type_get_contents, MPI_Datatype type, int max_integers, int max_addresses, int max_types,
             int* integers, MPI_Aint* addresses, MPI_Datatype* types) {
    do_Type_get_contents_c(type, max_integers, max_addresses, 0, max_types, integers, addresses, nullptr,
                           types);
}

MPI_FUNCTION(Type_match_size, int type_class, int size, MPI_Datatype* result) {
    constexpr std::array families{Family::signed_integer, Family::real, Family::complex};
    const std::size_t index = std::size_t(type_class) - MPI_TYPECLASS_INTEGER;
    for (const Predefined& type : predefined_types) {
        const bool is_sized = type.handle >= number(MPI_LOGICAL1);
        if (is_sized && index < families.size() && type.family == families[index] && type.size == size) {
            required(result, "the datatype") = type_handle(type.handle);
            return;
        }
    }
    fail(MPI_ERR_ARG, "there is no type of class {} with {} bytes", type_class, size);
}

MPI_FUNCTION(Type_get_value_index, MPI_Datatype value, MPI_Datatype index, MPI_Datatype* result) {
    datatype(value);
    datatype(index);
    required(result, "pair_type") = MPI_DATATYPE_NULL;
    for (const Predefined& type : predefined_types)
        if (type.value == number(value) && type.index == number(index)) *result = type_handle(type.handle);
}

MPI_SIZED_FUNCTION(Pack, const void* data, MPI_Count count, MPI_Datatype type, void* packed, MPI_Count size,
                   auto* position, MPI_Comm comm) {
    communicator(comm);
    const Buffer from = buffer(data, count, type);
    from.pack(advance(packed, size, position, from.bytes));
}

MPI_SIZED_FUNCTION(Unpack, const void* packed, MPI_Count size, auto* position, void* data, MPI_Count count,
                   MPI_Datatype type, MPI_Comm comm) {
    communicator(comm);
    const Buffer to = buffer(data, count, type);
    to.unpack({advance(packed, size, position, to.bytes), to.bytes});
}

MPI_SIZED_FUNCTION(Pack_size, MPI_Count count, MPI_Datatype type, MPI_Comm comm, auto* size) {
    communicator(comm);
    store_or_undefined(required(size, "size"),
                       product(not_negative(count, "the count"), datatype(type).map->size));
}

MPI_FUNCTION(Get_address, const void* location, MPI_Aint* address) {
    required(address, "address") = reinterpret_cast<MPI_Aint>(location);
}

MPI_PLAIN_FUNCTION(MPI_Aint, Aint_add, MPI_Aint base, MPI_Aint displacement) { return base + displacement; }

MPI_PLAIN_FUNCTION(MPI_Aint, Aint_diff, MPI_Aint first, MPI_Aint second) { return first - second; }

} // namespace tern::mpi
