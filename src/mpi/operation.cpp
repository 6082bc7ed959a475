#include "mpi/operation.hpp"

#include "mpi/entry.hpp"

#include <climits>
#include <type_traits>

namespace tern::mpi {

struct UserOperation : Object<UserOperation, MPI_Op, MPI_ERR_OP> {
    static constexpr const char* noun = "operation";

    MPI_User_function* function = nullptr;
    MPI_User_function_c* large_function = nullptr;
    bool commutes = false;
};

namespace {

using Kernel = Operation::Kernel;

// Unsigned, so that narrow operands are not promoted to an int that could overflow.
template <typename T>
auto wide(T value) {
    if constexpr (std::is_integral_v<T>)
        return value + 0U;
    else
        return value;
}

template <typename T, typename Function>
[[gnu::always_inline]] inline void apply(const std::byte* left, const std::byte* right, std::byte* result,
                                         MPI_Count count) {
    const auto* a = reinterpret_cast<const T*>(left);
    const auto* b = reinterpret_cast<const T*>(right);
    auto* c = reinterpret_cast<T*>(result);
#pragma omp simd
    for (MPI_Count i = 0; i < count; ++i) c[i] = static_cast<T>(Function{}(a[i], b[i]));
}

#if defined(__x86_64__)
// Twice the width, and the same bits.
template <typename T, typename Function>
[[gnu::target("avx2")]] void apply_wide(const std::byte* left, const std::byte* right, std::byte* result,
                                        MPI_Count count) {
    apply<T, Function>(left, right, result, count);
}
#endif

template <typename T, typename Function>
Kernel kernel(Function) {
#if defined(__x86_64__)
    if constexpr (std::is_arithmetic_v<T>)
        if (__builtin_cpu_supports("avx2")) return apply_wide<T, Function>;
#endif
    return apply<T, Function>;
}

// Each of these gives null for an operation that is not of its kind.

template <typename T>
Kernel arithmetic(MPI_Op op) {
    if (op == MPI_SUM) return kernel<T>([](T a, T b) { return wide(a) + b; });
    if (op == MPI_PROD) return kernel<T>([](T a, T b) { return wide(a) * b; });
    return nullptr;
}

template <typename T>
Kernel ordering(MPI_Op op) {
    if (op == MPI_MIN) return kernel<T>([](T a, T b) { return b < a ? b : a; });
    if (op == MPI_MAX) return kernel<T>([](T a, T b) { return b > a ? b : a; });
    return nullptr;
}

template <typename T>
Kernel bitwise(MPI_Op op) {
    if (op == MPI_BAND) return kernel<T>([](T a, T b) { return a & b; });
    if (op == MPI_BOR) return kernel<T>([](T a, T b) { return a | b; });
    if (op == MPI_BXOR) return kernel<T>([](T a, T b) { return a ^ b; });
    return nullptr;
}

template <typename T>
Kernel logical(MPI_Op op) {
    if (op == MPI_LAND) return kernel<T>([](T a, T b) { return a && b; });
    if (op == MPI_LOR) return kernel<T>([](T a, T b) { return a || b; });
    if (op == MPI_LXOR) return kernel<T>([](T a, T b) { return !a != !b; });
    return nullptr;
}

template <typename Value, typename Index = int>
Kernel locating(MPI_Op op) {
    struct Pair {
        Value value;
        Index index;
    };
    static constexpr auto first = [](Pair a, Pair b) {
        return b.value == a.value && b.index < a.index ? b : a;
    };
    if (op == MPI_MINLOC)
        return kernel<Pair>([](Pair a, Pair b) { return b.value < a.value ? b : first(a, b); });
    if (op == MPI_MAXLOC)
        return kernel<Pair>([](Pair a, Pair b) { return b.value > a.value ? b : first(a, b); });
    return nullptr;
}

// Only their order depends on whether integers are signed.
template <typename T>
Kernel for_integer(MPI_Op op, Family family) {
    if (family == Family::logical) return logical<T>(op);
    if (family == Family::byte) return bitwise<T>(op);
    if (op == MPI_SUM || op == MPI_PROD) return arithmetic<T>(op);
    if (op == MPI_MIN || op == MPI_MAX)
        return family == Family::signed_integer ? ordering<std::make_signed_t<T>>(op) : ordering<T>(op);
    return bitwise<T>(op) ? bitwise<T>(op) : logical<T>(op);
}

template <typename T>
Kernel for_real(MPI_Op op) {
    return arithmetic<T>(op) ? arithmetic<T>(op) : ordering<T>(op);
}

Kernel for_pair(MPI_Op op, MPI_Datatype type) {
    if (type == MPI_2INT || type == MPI_2INTEGER) return locating<int>(op);
    if (type == MPI_SHORT_INT) return locating<short>(op);
    if (type == MPI_LONG_INT) return locating<long>(op);
    if (type == MPI_FLOAT_INT) return locating<float>(op);
    if (type == MPI_DOUBLE_INT) return locating<double>(op);
    if (type == MPI_LONG_DOUBLE_INT) return locating<long double>(op);
    return type == MPI_2REAL ? locating<float, float>(op) : locating<double, double>(op);
}

Kernel find_kernel(MPI_Op op, const Predefined& type) {
    switch (type.family) {
    case Family::text: return nullptr;
    case Family::pair: return for_pair(op, type_handle(type.handle));
    case Family::long_real: return for_real<long double>(op);
    case Family::long_complex: return arithmetic<__complex__ long double>(op);
    case Family::real:
        return type.size == 8 ? for_real<double>(op) : type.size == 4 ? for_real<float>(op) : nullptr;
    case Family::complex:
        if (type.size == 16) return arithmetic<__complex__ double>(op);
        return type.size == 8 ? arithmetic<__complex__ float>(op) : nullptr;
    default: break;
    }
    switch (type.size) {
    case 1: return for_integer<std::uint8_t>(op, type.family);
    case 2: return for_integer<std::uint16_t>(op, type.family);
    case 4: return for_integer<std::uint32_t>(op, type.family);
    case 8: return for_integer<std::uint64_t>(op, type.family);
    default: return nullptr;
    }
}

bool is_standard(MPI_Op op) { return number(op) > number(MPI_OP_NULL) && number(op) <= number(MPI_NO_OP); }

} // namespace

Operation::Operation(MPI_Op op, MPI_Datatype type)
    : handle_(type), type_(committed(type)),
      is_dense_(type_.run.is_block() && type_.true_bounds.lower == 0 && type_.extent() == type_.size) {
    if (!is_standard(op)) {
        user_ = &UserOperation::from(op);
        return;
    }
    const TypeMap* original = &type_;
    while (original->recipe.combiner == MPI_COMBINER_DUP) original = original->recipe.types[0].get();
    if (!original->predefined) fail(MPI_ERR_OP, "a predefined operation takes only predefined datatypes");
    kernel_ = find_kernel(op, *original->predefined);
    if (!kernel_) fail(MPI_ERR_OP, "the operation is not defined for MPI_{}", original->predefined->name);
}

bool Operation::commutes() const { return !user_ || user_->commutes; }

// The program's function writes over its right operand. Operands are never swapped: a function that
// commutes may still break ties by position, and partners must get the same bits.
void Operation::combine_by_user(const std::byte* left, const std::byte* right, std::byte* result,
                                MPI_Count count) const {
    if (result == left) {
        Temporary saved(*this, count);
        copy(elements(left, count), elements(saved.data(), count));
        return combine_by_user(saved.data(), right, result, count);
    }
    copy(elements(right, count), elements(result, count));
    MPI_Datatype type = handle_;
    if (user_->large_function) return user_->large_function(at(left, 0), result, &count, &type);
    for (MPI_Count done = 0; done < count; done += INT_MAX) {
        int now = static_cast<int>(std::min<MPI_Count>(count - done, INT_MAX));
        user_->function(at(left, done), at(result, done), &now, &type);
    }
}

MPI_FUNCTION(Op_create, MPI_User_function* function, int commutes, MPI_Op* op) {
    required(op, "op");
    *op = (new UserOperation{{}, &required(function, "the function"), nullptr, commutes != 0})->handle();
}

MPI_FUNCTION(Op_create_c, MPI_User_function_c* function, int commutes, MPI_Op* op) {
    required(op, "op");
    *op = (new UserOperation{{}, nullptr, &required(function, "the function"), commutes != 0})->handle();
}

MPI_FUNCTION(Op_commutative, MPI_Op op, int* commutes) {
    required(commutes, "commute") =
        is_standard(op) ? op != MPI_REPLACE && op != MPI_NO_OP : UserOperation::from(op).commutes;
}

MPI_FUNCTION(Op_free, MPI_Op* op) {
    delete &UserOperation::from(required(op, "op"));
    *op = MPI_OP_NULL;
}

MPI_SIZED_FUNCTION(Reduce_local, const void* in, void* inout, MPI_Count count, MPI_Datatype type, MPI_Op op) {
    const Operation operation(op, type);
    if (operation.elements(in, count).bytes + operation.elements(inout, count).bytes == 0) return;
    operation.combine(operation.at(in, 0), operation.at(inout, 0), operation.at(inout, 0), count);
}

} // namespace tern::mpi
