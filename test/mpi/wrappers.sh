#!/bin/bash
# terncc and terncxx, mpi.h and the library's symbols, as build systems and profilers meet them.
# shellcheck source=test/job/runner.sh
source "$(dirname "$0")/../job/runner.sh"

# Lays the build tree out as an installation in the folder $1, and writes a program.
set_up() {
    local prefix=$PWD/${1:-prefix} flags=${SANITIZERS:+ -fsanitize=$SANITIZERS}
    mkdir -p "$prefix"/{bin,include,lib}
    ln -s "$SOURCE_DIR/include/tern" "$prefix/include/tern"
    ln -s "$BUILD_DIR/.libs" "$prefix/lib/tern"
    sed "s|@includedir@|$prefix/include|; s|@libdir@|$prefix/lib|" "$SOURCE_DIR/src/mpi/terncc.in" |
        tee "$prefix/bin/terncc" >"$prefix/bin/terncxx"
    chmod +x "$prefix"/bin/*
    export PATH=$prefix/bin:$PATH TERNCC=${CC:-cc}$flags TERNCXX=${CXX:-c++}$flags
    cat >sum.c <<'END'
#include <mpi.h>
#include <stdio.h>
int main(int argc, char** argv) {
    int total = 1;
    MPI_Init(&argc, &argv);
    if (argc > 1) MPI_File_sync(MPI_FILE_NULL);
    MPI_Allreduce(MPI_IN_PLACE, &total, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    printf("%d ranks\n", total);
    return MPI_Finalize();
}
END
}

runs() { succeeds ternrun -n 3 "$1" && says '^3 ranks$'; }

test_c_and_cxx_build_without_warnings() {
    set_up
    local strict=(-Wall -Wextra -Wshadow -pedantic -Werror)
    terncc -std=c99 -Wstrict-prototypes "${strict[@]}" -c sum.c
    terncc -Wl,-z,now sum.o -o sum
    runs ./sum
    terncxx -std=c++11 "${strict[@]}" -x c++ sum.c -o sum
    runs ./sum
    terncc -v 2>output
}

test_show_prints_a_command_that_works() {
    set_up 'a prefix'
    eval "$(terncc -show sum.c -o "it's \$sum")"
    runs "./it's \$sum"
    succeeds terncc -show -c
    never_says -lmpi_abi
}

test_a_profiler_sees_only_the_programs_calls() {
    set_up
    cat >profiler.c <<'END'
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
int MPI_Send(const void* b, int n, MPI_Datatype t, int to, int tag, MPI_Comm c) { abort(); }
int MPI_Finalize(void) { puts("profiled"); return PMPI_Finalize(); }
END
    terncc sum.c profiler.c -o sum
    runs ./sum
    says profiled
}

test_the_library_has_exactly_the_declared_calls() {
    set_up
    terncc -E sum.c | grep -oE '\bP?MPI_[A-Z][a-z_][A-Za-z0-9_]* ?\(' | tr -d ' (' | grep -vE '_function(_c)?$' | sort -u >declared
    nm -D --defined-only "$BUILD_DIR/.libs/libmpi_abi.so.1" | awk '{print $3}' | sort >defined
    diff declared defined
    (($(wc -l <defined) == 2 * 662))
}

test_autoconf_finds_it() {
    set_up
    echo 'AC_INIT([sum], [1]) AC_PROG_CC([terncc]) AC_CHECK_HEADER([mpi.h]) AC_SEARCH_LIBS([MPI_Init], [mpi mpich])' >configure.ac
    autoconf
    succeeds env -u CC ./configure
    says 'mpi.h... yes' 'MPI_Init... none required'
}

test_cmake_finds_it() {
    set_up 'a prefix'
    cat >CMakeLists.txt <<'END'
cmake_minimum_required(VERSION 4.4)
project(sum C CXX)
find_package(MPI 5.0 REQUIRED)
add_executable(sum sum.c)
target_link_libraries(sum MPI::MPI_C)
END
    succeeds env CC="$TERNCC" CXX="$TERNCXX" cmake -B build -DMPI_C_COMPILER=terncc -DMPI_CXX_COMPILER=terncxx
    succeeds cmake --build build
    runs build/sum
}

run_tests "$@"
