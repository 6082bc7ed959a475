# One Makefile for the whole tree. Each folder's local.am appends to the lists that start here.

ACLOCAL_AMFLAGS = -I build-aux/m4

# ---- Flags ----

AM_CPPFLAGS = -I$(srcdir)/include -I$(srcdir)/src -I$(srcdir)/test -include config.h \
    $(patsubst -I%,-isystem %,$(filter-out -I/usr/include,$(dependency_flags)))
dependency_flags = $(PMIX_CFLAGS) $(HWLOC_CFLAGS) $(VERBS_CFLAGS) $(FABRIC_CFLAGS) $(CMOCKA_CFLAGS) \
    $(CLI11_CFLAGS) $(JSON_CFLAGS) $(filter -I%,$(FMT_CFLAGS))

# Packing a record's fields into vector registers costs more than it saves.
common_flags = -pthread -fvisibility=hidden -fno-plt -fno-semantic-interposition -ffunction-sections \
    -fdata-sections -fno-tree-slp-vectorize -Wall -Wextra -Wno-missing-field-initializers $(SANITIZER_FLAGS)
if WERROR
common_flags += -Werror
endif
AM_CFLAGS = -std=gnu23 $(common_flags)
AM_CXXFLAGS = -std=c++23 -fvisibility-inlines-hidden $(common_flags)
AM_LDFLAGS = -Wl,--gc-sections -Wl,-O1

# Each source is compiled once: libtern.a, the only static library, takes the same objects as libtern.so.
AM_LIBTOOLFLAGS = --tag=disable-static
libtern_la_LIBTOOLFLAGS =

# For shared libraries. Clang leaves a sanitizer's symbols for the program to define.
if !SANITIZED
no_undefined = -Wl,-z,defs
endif

# A recipe that makes FILE from FILE.in, with the values that configure found.
substitute = $(AM_V_GEN)$(MKDIR_P) $(@D) && ./config.status --quiet --file=$@:$<

# ---- Lists ----

bin_PROGRAMS =
bin_SCRIPTS =
lib_LTLIBRARIES = libtern.la
noinst_LTLIBRARIES = libcore.la libformat.la
noinst_PROGRAMS =
pkginclude_HEADERS = include/tern/tern.h include/tern/tern.hpp
dist_man_MANS =
man_MANS =
check_LTLIBRARIES =
check_PROGRAMS =
check_SCRIPTS =
EXTRA_PROGRAMS =
TESTS =
asan_tests =
tsan_tests =
fuzzers =
CLEANFILES = $(EXTRA_PROGRAMS)
tidy_flags = -I$(srcdir)/include/tern
BUILT_SOURCES =
EXTRA_DIST = src/libtern.map docs $(notdir $(wildcard $(srcdir)/*.md))

# ---- The library ----

# Compiled once, for libtern and for the unit tests, which need its hidden symbols.
libcore_la_SOURCES =
libcore_la_LIBADD = libformat.la $(PMIX_LIBS) $(HWLOC_LIBS) $(VERBS_LIBS)

# {fmt}, for the library and for everything else that includes <fmt/core.h>.
libformat_la_SOURCES = src/base/format.cpp

libtern_la_SOURCES =
# Names a C++ source so that Automake links with the C++ compiler.
nodist_EXTRA_libtern_la_SOURCES = src/base/format.cpp
libtern_la_LIBADD = libcore.la
libtern_la_LDFLAGS = $(AM_LDFLAGS) $(no_undefined) -version-info 0:0:0 -Wl,-Bsymbolic-functions \
    -Wl,--version-script=$(srcdir)/src/libtern.map
EXTRA_libtern_la_DEPENDENCIES = src/libtern.map

include src/base/local.am
include src/boot/local.am
include src/udp/local.am
include src/verbs/local.am
include src/reliable/local.am
include src/shm/local.am
include src/match/local.am
include src/protocol/local.am
include src/endpoint/local.am
include src/endpoint/diagnosis/local.am
include src/api/local.am
include src/mpi/local.am
include src/fabric/local.am
include src/tools/local.am
include src/tools/ternrun/local.am
include contrib/local.am
include contrib/examples/local.am
include man/local.am
include test/local.am

# ---- For contrib/lint and CI ----

tidy = clang-tidy-22 --quiet $(srcdir)/$* -- $(DEFS) -I. $(AM_CPPFLAGS) $(tidy_flags) -Werror -fno-caret-diagnostics
%.tidy: $(BUILT_SOURCES)
	$(tidy) $(if $(filter %.c,$*),$(AM_CFLAGS),$(AM_CXXFLAGS))

# Compiles the libraries and the commands, and links nothing.
objects: $(libcore_la_OBJECTS) $(libmpi_abi_la_OBJECTS) $(src_fabric_libtern_fi_la_OBJECTS) $(ternrun_OBJECTS) \
    $(tern_info_OBJECTS) $(tern_perf_OBJECTS)
