#include "mpi/labels.hpp"

#include "mpi/comm.hpp"
#include "mpi/datatype.hpp"
#include "mpi/entry.hpp"

#include <algorithm>
#include <climits>
#include <map>
#include <mutex>
#include <optional>

namespace tern::mpi {

template <typename Handle>
struct Labels<Handle>::Key {
    int number;
    int (*on_copy)(Handle, int, void*, void*, void*, int*);
    int (*on_delete)(Handle, int, void*, void*);
    void* state;
};

namespace {

template <typename Handle>
using KeyOf = typename Labels<Handle>::Key;

template <typename Handle>
using Keys = std::map<int, std::shared_ptr<const KeyOf<Handle>>>;

std::mutex mutex; // guards the keys, and every object's labels
std::tuple<Keys<MPI_Comm>, Keys<MPI_Datatype>> keys;
int last_key = 0x1000;

Labels<MPI_Comm>& labels_of(MPI_Comm comm) { return communicator(comm).labels; }
Labels<MPI_Datatype>& labels_of(MPI_Datatype type) { return datatype(type).labels; }

template <typename Handle>
std::shared_ptr<const KeyOf<Handle>> find_key(int number) {
    const std::lock_guard lock(mutex);
    const auto& known = std::get<Keys<Handle>>(keys);
    const auto found = known.find(number);
    if (found == known.end())
        fail(MPI_ERR_KEYVAL, "{} is not a key that the program made for this kind of object", number);
    return found->second;
}

template <typename Handle>
std::optional<typename Labels<Handle>::Attribute> find_attribute(const Labels<Handle>& labels, int key) {
    const std::lock_guard lock(mutex);
    for (const auto& attribute : labels.attributes)
        if (attribute.key->number == key) return attribute;
    return {};
}

template <typename Handle>
auto snapshot(const Labels<Handle>& labels) {
    const std::lock_guard lock(mutex);
    return labels.attributes;
}

int* predefined_attribute(int key) {
    static int tag_limit = INT_MAX;
    static int io_rank = MPI_ANY_SOURCE;
    static int host_rank = MPI_PROC_NULL;
    static int zero = 0;
    static thread_local int last_code = 0;
    switch (key) {
    case MPI_TAG_UB: return &tag_limit;
    case MPI_IO: return &io_rank;
    case MPI_HOST: return &host_rank;
    case MPI_WTIME_IS_GLOBAL: return &zero;
    case MPI_LASTUSEDCODE: return &(last_code = last_used_error_code());
    default: return nullptr; // MPI_APPNUM and MPI_UNIVERSE_SIZE are optional
    }
}

template <typename Handle>
void create_key(int (*on_copy)(Handle, int, void*, void*, void*, int*),
                int (*on_delete)(Handle, int, void*, void*), int* key, void* state) {
    const std::lock_guard lock(mutex);
    required(key, "key") = ++last_key;
    std::get<Keys<Handle>>(keys)[*key].reset(new KeyOf<Handle>{*key, on_copy, on_delete, state});
}

template <typename Handle>
void free_key(int* key) {
    find_key<Handle>(required(key, "key"));
    const std::lock_guard lock(mutex);
    std::get<Keys<Handle>>(keys).erase(std::exchange(*key, MPI_KEYVAL_INVALID));
}

template <typename Handle>
void delete_attribute(Handle owner, int key) {
    if (!find_attribute(labels_of(owner), key)) find_key<Handle>(key);
    labels_of(owner).delete_attribute(owner, key);
}

template <typename Handle>
void set_attribute(Handle owner, int number, void* value) {
    auto key = find_key<Handle>(number);
    Labels<Handle>& labels = labels_of(owner);
    labels.delete_attribute(owner, number);
    const std::lock_guard lock(mutex);
    labels.attributes.push_back({std::move(key), value});
}

template <typename Handle>
void get_attribute(Handle owner, int key, void* result, int* flag) {
    const Labels<Handle>& labels = labels_of(owner);
    void*& value = required(static_cast<void**>(result), "value");
    required(flag, "flag") = true;
    if (const auto attribute = find_attribute(labels, key)) {
        value = attribute->value;
    } else if (std::is_same_v<Handle, MPI_Comm> && key >= MPI_TAG_UB && key <= MPI_UNIVERSE_SIZE) {
        int* predefined = predefined_attribute(key);
        if ((*flag = predefined != nullptr)) value = predefined;
    } else {
        find_key<Handle>(key);
        *flag = false;
    }
}

void set_name(auto owner, const char* text) {
    auto& labels = labels_of(owner);
    std::string_view name = &required(text, "name");
    name = name.substr(0, std::min<std::size_t>(name.find_last_not_of(' ') + 1, MPI_MAX_OBJECT_NAME - 1));
    const std::lock_guard lock(mutex);
    labels.name = name;
}

template <typename Handle>
void get_name(Handle owner, char* name, int* length) {
    const bool is_comm = std::is_same_v<Handle, MPI_Comm>;
    const bool is_null = number(owner) == (is_comm ? number(MPI_COMM_NULL) : number(MPI_DATATYPE_NULL));
    const char* null_name = is_comm ? "MPI_COMM_NULL" : "MPI_DATATYPE_NULL";
    const std::lock_guard lock(mutex);
    required(length, "length") =
        store_text(name, MPI_MAX_OBJECT_NAME, is_null ? null_name : labels_of(owner).name);
}

} // namespace

template <typename Handle>
void Labels<Handle>::copy_attributes(Handle from, Labels& to) const {
    for (auto [key, value] : snapshot(*this)) {
        int keep = key->on_copy != nullptr;
        if (keep &&
            reinterpret_cast<std::uintptr_t>(key->on_copy) != 1) { // 1 is MPI_COMM_DUP_FN and its like
            if (const int code = key->on_copy(from, key->number, key->state, value, &value, &keep))
                fail(code, "the copy callback of attribute key {} failed", key->number);
        }
        if (keep) to.attributes.push_back({key, value});
    }
}

template <typename Handle>
void Labels<Handle>::delete_attribute(Handle owner, int key) {
    const auto found = find_attribute(*this, key);
    if (!found) return;
    if (const auto on_delete = found->key->on_delete) {
        if (const int code = on_delete(owner, key, found->value, found->key->state))
            fail(code, "the delete callback of attribute key {} failed", key);
    }
    const std::lock_guard lock(mutex);
    std::erase_if(attributes, [&](const Attribute& attribute) { return attribute.key == found->key; });
}

template <typename Handle>
void Labels<Handle>::delete_attributes(Handle owner) {
    for (auto left = snapshot(*this); !left.empty(); left = snapshot(*this))
        delete_attribute(owner, left.back().key->number);
}

template struct Labels<MPI_Comm>;
template struct Labels<MPI_Datatype>;

// clang-format off
MPI_ENTRY(Comm_set_name, set_name, 2)             MPI_ENTRY(Type_set_name, set_name, 2)
MPI_ENTRY(Comm_get_name, get_name, 3)             MPI_ENTRY(Type_get_name, get_name, 3)
MPI_ENTRY(Comm_create_keyval, create_key, 4)      MPI_ENTRY(Type_create_keyval, create_key, 4)
MPI_ENTRY(Comm_free_keyval, free_key<MPI_Comm>, 1) MPI_ENTRY(Type_free_keyval, free_key<MPI_Datatype>, 1)
MPI_ENTRY(Comm_set_attr, set_attribute, 3)        MPI_ENTRY(Type_set_attr, set_attribute, 3)
MPI_ENTRY(Comm_get_attr, get_attribute, 4)        MPI_ENTRY(Type_get_attr, get_attribute, 4)
MPI_ENTRY(Comm_delete_attr, delete_attribute, 2)  MPI_ENTRY(Type_delete_attr, delete_attribute, 2)

MPI_ENTRY(Keyval_create, create_key, 4)
MPI_ENTRY(Keyval_free, free_key<MPI_Comm>, 1)
MPI_ENTRY(Attr_put, set_attribute, 3)
MPI_ENTRY(Attr_get, get_attribute, 4)
MPI_ENTRY(Attr_delete, delete_attribute, 2)
// clang-format on

} // namespace tern::mpi
