// PMIx's C structures with owners, for the client and for ternrun's server.
#pragma once

#include "base/error.hpp"

#include <pmix.h>

#include <cstdint>
#include <memory>
#include <vector>

namespace tern::boot {

// A blocking call may give either.
inline bool succeeded(pmix_status_t status) {
    return status == PMIX_SUCCESS || status == PMIX_OPERATION_SUCCEEDED;
}

// `purpose` completes "PMIx cannot ...".
inline void require(pmix_status_t status, const char* purpose) {
    if (!succeeded(status)) fail(TERN_ERR_LAUNCH, "PMIx cannot {}: {}", purpose, PMIx_Error_string(status));
}

// An array of attributes. It keeps its own copy of each value.
class Attributes {
public:
    Attributes() = default;
    Attributes(const Attributes&) = delete;
    ~Attributes() {
        for (pmix_info_t& item : items_) PMIX_INFO_DESTRUCT(&item);
    }

    Attributes& add(const char* key, const void* value, pmix_data_type_t type) {
        require(PMIx_Info_load(&items_.emplace_back(), key, value, type), "store an attribute");
        return *this;
    }
    Attributes& add(const char* key, bool value) { return add(key, &value, PMIX_BOOL); }
    Attributes& add(const char* key, std::uint16_t value) { return add(key, &value, PMIX_UINT16); }
    Attributes& add(const char* key, std::uint32_t value) { return add(key, &value, PMIX_UINT32); }
    Attributes& add(const char* key, const char* value) { return add(key, value, PMIX_STRING); }
    Attributes& add(const char* key, Attributes& group) {
        const pmix_data_array_t array{.type = PMIX_INFO, .size = group.size(), .array = group.data()};
        return add(key, &array, PMIX_DATA_ARRAY);
    }

    [[nodiscard]] pmix_info_t* data() { return items_.data(); }
    [[nodiscard]] std::size_t size() const { return items_.size(); }

private:
    std::vector<pmix_info_t> items_;
};

struct ReleaseValue {
    void operator()(pmix_value_t* value) const { PMIX_VALUE_RELEASE(value); }
};
using Value = std::unique_ptr<pmix_value_t, ReleaseValue>;

} // namespace tern::boot
