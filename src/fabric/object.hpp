// Joins C++ objects to libfabric's handles and to its tables of function pointers.
#pragma once

#include "fabric/failure.hpp"

#include <atomic>
#include <functional>
#include <memory>
#include <type_traits>
#include <utility>

namespace tern::fabric {

template <typename Result, typename... Args>
using Slot = Result (*)(Args...);

// Fits any slot of a table.
struct Unsupported {
    template <typename Result, typename... Args>
    constexpr operator Slot<Result, Args...>() const {
        return [](Args...) -> Result {
            if constexpr (std::is_pointer_v<Result>)
                return nullptr;
            else
                return static_cast<Result>(-FI_ENOSYS);
        };
    }
};

// A table in which every call gives -FI_ENOSYS, however many slots this version of libfabric has.
template <typename Table>
constexpr Table unsupported() {
    return []<std::size_t... slot>(std::index_sequence<slot...>) {
        return Table{sizeof(Table), (void(slot), Unsupported{})...};
    }(std::make_index_sequence<(sizeof(Table) - sizeof(std::size_t)) / sizeof(Slot<int>)>{});
}

// Fits the slot whose arguments after the handle are those of `function`, which is a member of Self or
// takes a Self& first.
template <typename Self, auto function, bool serialized>
struct Entry {
    template <typename Result, typename Handle, typename... Args>
    static Result call(Handle* handle, Args... args) noexcept {
        try {
            Self& self = Self::of(handle);
            if constexpr (serialized) {
                if (self.domain().is_shared()) return call_locked<Result>(self, args...);
            }
            return std::invoke(function, self, args...);
        } catch (...) {
            if constexpr (std::is_pointer_v<Result>)
                return nullptr;
            else
                return static_cast<Result>(code_of_exception());
        }
    }

    template <typename Result, typename... Args>
    [[gnu::noinline]] static Result call_locked(Self& self, Args... args) {
        const auto lock = self.domain().lock();
        return std::invoke(function, self, args...);
    }

    template <typename Result, typename Handle, typename... Args>
    constexpr operator Slot<Result, Handle*, Args...>() const {
        return &call<Result, Handle, Args...>;
    }
};

// The base of everything that fi_close closes. Handle is libfabric's struct, which begins with a `fid`.
template <typename Self, typename Handle>
class Object : public Handle {
public:
    // Entries for a table. A serialized one holds the domain's lock, where the threading model needs it.
    template <auto function>
    static constexpr Entry<Self, function, false> direct{};
    template <auto function>
    static constexpr Entry<Self, function, true> serialized{};

    static Self& of(Handle* handle) { return *static_cast<Self*>(handle); }
    static Self& of(fid_t handle) { return of(reinterpret_cast<Handle*>(handle)); }

    // Fits a slot such as fi_ops_domain::av_open.
    template <typename Parent, typename Attributes>
    static int open(Parent& parent, Attributes* attributes, Handle** handle, void* context) {
        if (attributes == nullptr) refuse(FI_EINVAL, "an object cannot be opened without its attributes");
        *handle = new Self(parent, *attributes, context);
        return 0;
    }

    // Keeps the object from being closed for as long as the result lives.
    struct Release {
        void operator()(Object* object) const { --object->users_; }
    };
    std::unique_ptr<Self, Release> use() {
        ++users_;
        return {static_cast<Self*>(this), {}};
    }

protected:
    Object(std::size_t object_class, void* context) : Handle{} {
        static constinit fi_ops table = [] {
            auto common = unsupported<fi_ops>();
            common.close = direct<&Object::close>;
            if constexpr (requires { &Self::bind; }) common.bind = serialized<&Self::bind>;
            if constexpr (requires { &Self::control; }) common.control = serialized<&Self::control>;
            common.tostr = nullptr; // libfabric tests for this one
            return common;
        }();
        this->fid = {object_class, context, &table};
    }

private:
    static int close(Self& self) {
        if (self.users_ != 0) refuse(FI_EBUSY, "an object cannot be closed while others still use it");
        delete &self;
        return 0;
    }

    std::atomic<int> users_{0};
};

template <typename Used>
using Use = decltype(std::declval<Used&>().use());

} // namespace tern::fabric
