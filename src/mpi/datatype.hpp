// Datatypes. A handle owns a name and attributes, and shares a type map that never changes, so that
// operations and other types can outlive it.
#pragma once

#include "mpi/labels.hpp"
#include "mpi/layout.hpp"
#include "mpi/predefined.hpp"

#include <memory>
#include <vector>

namespace tern::mpi {

struct TypeMap;
using TypeRef = std::shared_ptr<const TypeMap>;

// The arguments of the call that made a type, as MPI_Type_get_contents gives them back.
struct Recipe {
    int combiner = MPI_COMBINER_NAMED;
    std::vector<int> integers;
    std::vector<MPI_Aint> addresses;
    std::vector<MPI_Count> counts;
    std::vector<TypeRef> types;
};

struct Bounds {
    MPI_Aint lower = 0;
    MPI_Aint upper = 0;

    [[nodiscard]] MPI_Aint extent() const { return upper - lower; }
};

struct TypeMap : std::enable_shared_from_this<TypeMap> {
    struct Part {
        TypeRef type;
        MPI_Count count;
    };

    // The number of scalars in the first `bytes` of an array of this type, or MPI_UNDEFINED within one.
    [[nodiscard]] MPI_Count scalars_in(MPI_Count bytes) const;
    [[nodiscard]] MPI_Count bytes_in(MPI_Count first_scalars) const;
    [[nodiscard]] MPI_Aint extent() const { return bounds.extent(); }

    Run run;
    MPI_Count size = 0;
    Bounds bounds;
    Bounds true_bounds;
    bool resized = false; // whether `bounds` were set by hand, in which case they are sticky
    MPI_Aint alignment = 1;
    MPI_Count scalars = 0;
    std::vector<Part> signature; // empty for a scalar
    const Predefined* predefined = nullptr;
    Recipe recipe;
};

// Puts a type map together from copies of others.
class TypeBuilder {
public:
    // `count` copies of `type`, the first at `offset` and the rest `step` apart.
    TypeBuilder& add(const TypeRef& type, MPI_Count count, MPI_Aint offset, MPI_Aint step);
    TypeBuilder& add(const TypeRef& type, MPI_Count count = 1, MPI_Aint offset = 0) {
        return add(type, count, offset, type->extent());
    }

    TypeBuilder& resize(MPI_Aint lower, MPI_Aint extent);
    TypeBuilder& pad(); // as a C structure is padded
    std::shared_ptr<TypeMap> finish();

private:
    std::shared_ptr<TypeMap> map_ = std::make_shared<TypeMap>();
    Layout layout_;
};

struct Datatype : Object<Datatype, MPI_Datatype, MPI_ERR_TYPE> {
    static constexpr const char* noun = "datatype";

    TypeRef map;
    bool committed = false;
    Labels<MPI_Datatype> labels;
};

Datatype& datatype(MPI_Datatype handle);

// For communication, which needs a committed type.
const TypeMap& committed(MPI_Datatype handle);

} // namespace tern::mpi
