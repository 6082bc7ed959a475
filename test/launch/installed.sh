#!/bin/bash
# An installed Tern, used as an ordinary user would: installed.sh --prefix PREFIX, or `make installcheck`.
. "$(dirname "$0")/../job/runner.sh"

if [[ ${1:-} == --prefix ]]; then
    export BINDIR=$2/bin LIBDIR=$2/lib
    shift 2
fi
PATH=$USERS_PATH
# Putting /usr/bin first would hide the user's compiler and CMake.
[[ $(command -v ternrun) -ef $BINDIR/ternrun ]] || PATH=$BINDIR:$PATH
export PKG_CONFIG_PATH=$LIBDIR/pkgconfig CCACHE_DISABLE=1

# Root runs commands as nobody, if nobody can reach the prefix.
user=()
if ((EUID == 0)); then user=(setpriv --reuid nobody --regid nogroup --clear-groups env HOME=/nonexistent); fi
"${user[@]}" test -x "$BINDIR/ternrun" || user=()

works() {
    chmod 777 . && chmod 755 ..
    succeeds "${user[@]}" "$@"
}

runs_a_job() {
    works ternrun -n 3 "$1"
    says '^rank 0 of 3 got 2$' '^rank 2 of 3 got 1$'
}

write_ring() {
    cat >ring.c <<'END'
#include <stdio.h>
#include <tern/tern.h>
int main(void) {
    tern_endpoint_t* tern;
    if (tern_init(NULL, &tern) != TERN_OK) return 1;
    int rank = tern_rank(tern), size = tern_size(tern), got = -1;
    tern_send(tern, &rank, sizeof rank, (rank + 1) % size, 0, 0);
    tern_recv(tern, &got, sizeof got, TERN_ANY_SOURCE, 0, TERN_ANY_TAG, NULL);
    printf("rank %d of %d got %d\n", rank, size, got);
    return tern_finalize(tern);
}
END
}

test_pkg_config() {
    write_ring
    read -ra flags < <(pkg-config --cflags --libs tern)
    works cc -std=c99 -Wall -Wextra -Wpedantic -Werror ring.c -o ring "${flags[@]}" -Wl,-rpath,"$LIBDIR"
    runs_a_job ./ring
    echo '#include <tern/tern.hpp>' >header.cpp
    works c++ -std=c++23 -Wall -Wextra -Werror -fsyntax-only header.cpp "${flags[@]}"
}

test_static_library() {
    write_ring
    read -ra flags < <(pkg-config --cflags --libs --static tern)
    works cc ring.c -o ring "${flags[@]/#-ltern/-l:libtern.a}"
    runs_a_job ./ring
    succeeds readelf --dynamic ring
    never_says libtern
}

test_cmake() {
    write_ring
    cat >CMakeLists.txt <<'END'
cmake_minimum_required(VERSION 4.4)
project(ring C)
find_package(Tern 99 QUIET)
if(Tern_FOUND)
  message(FATAL_ERROR "the version is not checked")
endif()
find_package(Tern 0.1 REQUIRED)
add_executable(ring ring.c)
target_link_libraries(ring Tern::tern)
enable_testing()
add_test(NAME ring COMMAND Tern::ternrun -n 2 $<TARGET_FILE:ring>)
END
    works cmake -B build -DCMAKE_PREFIX_PATH="$BINDIR/.."
    works cmake --build build --target all test
    runs_a_job build/ring
}

write_mpi_ring() {
    cat >"$1" <<'END'
#include <mpi.h>
#include <stdio.h>
int main(int argc, char** argv) {
    int rank, size, got = -1;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Sendrecv(&rank, 1, MPI_INT, (rank + 1) % size, 0, &got, 1, MPI_INT, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
    printf("rank %d of %d got %d\n", rank, size, got);
    return MPI_Finalize();
}
END
}

test_compiler_wrappers() {
    write_mpi_ring ring.c
    works terncc ring.c -o ring
    runs_a_job ./ring
    write_mpi_ring ring.cpp
    works terncxx ring.cpp -o ring++
    runs_a_job ./ring++
}

test_cmake_finds_the_mpi() {
    write_mpi_ring ring.c
    cat >CMakeLists.txt <<'END'
cmake_minimum_required(VERSION 4.4)
project(ring C)
find_package(MPI REQUIRED)
add_executable(ring ring.c)
target_link_libraries(ring MPI::MPI_C)
enable_testing()
add_test(NAME ring COMMAND ${MPIEXEC_EXECUTABLE} ${MPIEXEC_NUMPROC_FLAG} 3 ${MPIEXEC_PREFLAGS} ring)
set_tests_properties(ring PROPERTIES PASS_REGULAR_EXPRESSION "rank 0 of 3 got 2")
END
    works cmake -B build -DMPI_C_COMPILER="$BINDIR/terncc" -DMPIEXEC_EXECUTABLE="$BINDIR/ternrun"
    works cmake --build build --target all test
}

test_commands() {
    for command in ternrun tern-info tern-perf; do
        works "$command" --version
        says "$(pkg-config --modversion tern)"
    done
}

test_exports_only_its_versioned_api() {
    succeeds readelf --dynamic "$LIBDIR/libtern.so"
    says 'soname: \[libtern\.so\.[0-9]+\]'
    succeeds nm --dynamic --defined-only --format=just-symbols "$LIBDIR/libtern.so"
    grep -Ev '^TERN_[0-9.]+$' output | sed 's/@@TERN_[0-9.]*$/(/' | sort >exported
    grep -Eo '\<tern_[a-z_]+\(' "$(pkg-config --variable includedir tern)/tern/tern.h" | sort -u | diff - exported
}

run_tests "$@"
