// A reduction operation, applied to arrays of one datatype.
#pragma once

#include "mpi/buffer.hpp"

namespace tern::mpi {

struct UserOperation;

// Some of an array's elements.
struct Range {
    MPI_Count first;
    MPI_Count count;
};

class Operation {
public:
    using Kernel = void (*)(const std::byte* left, const std::byte* right, std::byte* result,
                            MPI_Count count);

    Operation(MPI_Op op, MPI_Datatype type);

    [[nodiscard]] bool is_predefined() const { return kernel_ != nullptr; }
    [[nodiscard]] bool is_dense() const { return is_dense_; }
    [[nodiscard]] bool commutes() const;
    [[nodiscard]] const TypeMap& type() const { return type_; }
    [[nodiscard]] std::byte* at(const void* array, MPI_Count index) const {
        return displaced(array, index * type_.extent());
    }
    Buffer elements(const void* array, MPI_Count count) const { return buffer(array, count, type_); }

    // The same without the checks, for a part of an array that has passed them.
    [[nodiscard]] Buffer part(const std::byte* array, MPI_Count count) const {
        if (!is_dense_) return elements(array, count);
        return {displaced(array, 0), static_cast<std::size_t>(count * type_.size)};
    }

    // `left` is from the lower ranks. `result` may be either of the others.
    void combine(const std::byte* left, const std::byte* right, std::byte* result, MPI_Count count) const {
        if (kernel_)
            kernel_(left, right, result, count);
        else
            combine_by_user(left, right, result, count);
    }

private:
    void combine_by_user(const std::byte* left, const std::byte* right, std::byte* result,
                         MPI_Count count) const;

    MPI_Datatype handle_;
    const TypeMap& type_;
    bool is_dense_; // whether an array of them is one block, from its address on
    Kernel kernel_ = nullptr;
    const UserOperation* user_ = nullptr;
};

// Room for an array, laid out as the program's own would be.
class Temporary {
public:
    Temporary(const Operation& operation, MPI_Count count)
        : bounds_(operation.is_dense() ? Bounds{0, count * operation.type().size}
                                       : bounds_of(operation.type(), count)),
          room_(bounds_.extent()) {}

    [[nodiscard]] std::byte* data() { return displaced(room_.data(), -bounds_.lower); }

private:
    // With a margin, since a program's function may copy a structure's padding too.
    static Bounds bounds_of(const TypeMap& type, MPI_Count count) {
        if (count == 0) return {};
        const MPI_Aint margin = std::abs(type.extent());
        const MPI_Aint last = product(count - 1, type.extent());
        const MPI_Aint lower = type.true_bounds.lower + std::min<MPI_Aint>(last, 0) - margin;
        return {lower & -MPI_Aint{alignof(std::max_align_t)},
                type.true_bounds.upper + std::max<MPI_Aint>(last, 0) + margin};
    }

    Bounds bounds_;
    Bytes room_;
};

} // namespace tern::mpi
