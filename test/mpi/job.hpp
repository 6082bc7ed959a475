// What the MPI cases share. Every rank runs every case, in a job of any size.
#pragma once

#include "unit.hpp"

#include <tern/mpi.h>

#include <numeric>
#include <string>
#include <vector>

namespace job {

inline int rank = 0;
inline int size = 0;
inline int next = 0; // neighbours in a ring
inline int previous = 0;

// Each case gets its own copy of MPI_COMM_WORLD. Errors on it are fatal.
inline MPI_Comm comm = MPI_COMM_NULL;

// More than any eager limit.
inline constexpr int long_count = 100'000;

bool add(const char* name, void (*body)());

// Different for each seed, and at each position.
inline std::vector<int> pattern(int count, int seed) {
    std::vector<int> values(count);
    std::iota(values.begin(), values.end(), seed * 1'000'003);
    return values;
}

inline int count_of(const MPI_Status& status, MPI_Datatype type = MPI_INT) {
    int count = -1;
    MPI_Get_count(&status, type, &count);
    return count;
}

inline std::string text_of(int code) {
    std::string text(MPI_MAX_ERROR_STRING, ' ');
    int length = 0;
    MPI_Error_string(code, text.data(), &length);
    return text.substr(0, length);
}

// `count` ints, with a gap of one after each.
inline MPI_Datatype every_other_int(int count) {
    MPI_Datatype type = MPI_DATATYPE_NULL;
    MPI_Type_vector(count, 1, 2, MPI_INT, &type);
    MPI_Type_commit(&type);
    return type;
}

// Until the end of the case, errors on `comm` and errors with no communicator are returned.
inline void return_errors() {
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
}

} // namespace job

#define CASE(name)                                                                                           \
    static void name();                                                                                      \
    [[maybe_unused]] static const bool added_##name = job::add(#name, name);                                 \
    static void name()

#define CHECK_REFUSED(call, code, words)                                                                     \
    do {                                                                                                     \
        CHECK_EQ(call, int{code});                                                                           \
        CHECK_CONTAINS(job::text_of(code), words);                                                           \
    } while (false)
