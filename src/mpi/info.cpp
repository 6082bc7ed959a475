// Info objects. Tern takes no hints, so they only hold what the program puts in them.
#include "mpi/comm.hpp"
#include "mpi/entry.hpp"

#include <algorithm>
#include <map>
#include <mutex>

namespace tern::mpi {
namespace {

using Entries = std::map<std::string, std::string, std::less<>>;

struct Info : Object<Info, MPI_Info, MPI_ERR_INFO> {
    static constexpr const char* noun = "info object";
    Entries entries;
};

std::mutex mutex; // guards the entries of every object

Entries environment() {
    if (!world.live()) return {};
    return {{"maxprocs", std::to_string(world.size)}};
}

Entries entries(MPI_Info info) {
    const std::lock_guard lock(mutex);
    return info == MPI_INFO_ENV ? environment() : Info::from(info).entries;
}

void create(MPI_Info* result, Entries contents) {
    required(result, "info") = (new Info{{}, std::move(contents)})->handle();
}

std::string_view valid_key(const char* text) {
    const std::string_view key = text ? text : "";
    if (key.empty() || key.size() >= MPI_MAX_INFO_KEY)
        fail(MPI_ERR_INFO_KEY, "a key has 1 to {} characters, not {}", MPI_MAX_INFO_KEY - 1, key.size());
    return key;
}

// Gives the key's value to `use`, if it has one.
void look_up(MPI_Info info, const char* key, int* flag, auto use) {
    const Entries all = entries(info);
    const auto entry = all.find(valid_key(key));
    required(flag, "flag") = entry != all.end();
    if (*flag) use(entry->second);
}

} // namespace

MPI_FUNCTION(Info_create, MPI_Info* info) { create(info, {}); }

MPI_FUNCTION(Info_create_env, int, char**, MPI_Info* info) { create(info, environment()); }

MPI_FUNCTION(Info_dup, MPI_Info info, MPI_Info* copy) { create(copy, entries(info)); }

MPI_FUNCTION(Info_free, MPI_Info* info) {
    delete &Info::from(required(info, "info"));
    *info = MPI_INFO_NULL;
}

MPI_FUNCTION(Info_set, MPI_Info info, const char* key, const char* value) {
    if (!value || std::string_view(value).size() >= MPI_MAX_INFO_VAL)
        fail(MPI_ERR_INFO_VALUE, "a value is a string of at most {} characters", MPI_MAX_INFO_VAL - 1);
    const std::lock_guard lock(mutex);
    Info::from(info).entries[std::string(valid_key(key))] = value;
}

MPI_FUNCTION(Info_delete, MPI_Info info, const char* key) {
    const std::lock_guard lock(mutex);
    if (Info::from(info).entries.erase(std::string(valid_key(key))) == 0)
        fail(MPI_ERR_INFO_NOKEY, "\"{}\" is not set", key);
}

MPI_FUNCTION(Info_get, MPI_Info info, const char* key, int length, char* value, int* flag) {
    const std::size_t capacity = std::size_t{1} + not_negative(length, "the length", MPI_ERR_ARG);
    look_up(info, key, flag, [&](const std::string& found) { store_text(value, capacity, found); });
}

MPI_FUNCTION(Info_get_string, MPI_Info info, const char* key, int* capacity, char* value, int* flag) {
    not_negative(required(capacity, "the length"), "the length", MPI_ERR_ARG);
    look_up(info, key, flag, [&](const std::string& found) {
        if (*capacity > 0) store_text(value, *capacity, found);
        *capacity = static_cast<int>(found.size()) + 1;
    });
}

MPI_FUNCTION(Info_get_valuelen, MPI_Info info, const char* key, int* length, int* flag) {
    look_up(info, key, flag,
            [&](const std::string& found) { required(length, "length") = static_cast<int>(found.size()); });
}

MPI_FUNCTION(Info_get_nkeys, MPI_Info info, int* count) {
    required(count, "count") = static_cast<int>(entries(info).size());
}

MPI_FUNCTION(Info_get_nthkey, MPI_Info info, int n, char* key) {
    const Entries all = entries(info);
    if (n < 0 || n >= std::ssize(all)) fail(MPI_ERR_ARG, "there is no key {} among {}", n, all.size());
    store_text(key, MPI_MAX_INFO_KEY, std::next(all.begin(), n)->first);
}

MPI_FUNCTION(Abi_get_info, MPI_Info* info) {
    create(info, {{"mpi_aint_size", std::to_string(sizeof(MPI_Aint))},
                  {"mpi_count_size", std::to_string(sizeof(MPI_Count))},
                  {"mpi_offset_size", std::to_string(sizeof(MPI_Offset))}});
}

MPI_FUNCTION(Comm_set_info, MPI_Comm comm, MPI_Info info) {
    communicator(comm);
    if (info != MPI_INFO_NULL) entries(info);
}

// The standard asks for the hints that are in use.
MPI_FUNCTION(Comm_get_info, MPI_Comm comm, MPI_Info* info) {
    communicator(comm);
    create(info, {});
}

} // namespace tern::mpi
