AC_PREREQ([2.69])
AC_INIT([Tern], [0.1.0], [], [tern])
AC_CONFIG_SRCDIR([include/tern/tern.h])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_MACRO_DIRS([build-aux/m4])
AC_CONFIG_HEADERS([config.h])
AM_INIT_AUTOMAKE([1.16 foreign subdir-objects tar-ustar -Wall -Wno-portability])
AM_SILENT_RULES([yes])

m4_ifndef([PKG_CHECK_MODULES], [m4_fatal([pkg.m4 is missing: install the Debian package pkgconf])])
m4_ifndef([LT_INIT], [m4_fatal([libtool.m4 is missing: install the Debian package libtool])])

dnl TERN_MISSING(WHAT, PACKAGE): everything that is missing is reported together, at the end.
AC_DEFUN([TERN_MISSING], [missing="$missing${missing:+, }$1" missing_packages="$missing_packages $2"])

dnl TERN_MODULE(VARIABLE, MODULE, PACKAGE)
AC_DEFUN([TERN_MODULE], [PKG_CHECK_MODULES([$1], [$2], [], [TERN_MISSING([$2], [$3])])])

dnl TERN_SWITCH(NAME, HELP): an --enable option that is off by default.
AC_DEFUN([TERN_SWITCH], [AC_ARG_ENABLE([$1], [AS_HELP_STRING([--enable-$1], [$2])], [], [enable_$1=no])])

dnl ---- Compilers ----

AC_PROG_CC
AC_PROG_CXX
AM_PROG_AR
LT_INIT([pic-only])

AC_DEFUN([TERN_OLD_COMPILER], [AC_MSG_RESULT([no])
     AC_MSG_ERROR([Tern needs GCC 16 or later, or Clang 22 with that GCC's library.
Put it first on PATH, or name it: CC=gcc-16 CXX=g++-16])])

AC_MSG_CHECKING([whether $CC has C23])
user_CFLAGS=$CFLAGS
CFLAGS="-std=gnu23 $CFLAGS"
AC_COMPILE_IFELSE([AC_LANG_PROGRAM([], [[static_assert(__STDC_VERSION__ >= 202311L);]])],
    [AC_MSG_RESULT([yes])], [TERN_OLD_COMPILER])
CFLAGS=$user_CFLAGS

AC_LANG([C++])
AC_MSG_CHECKING([whether $CXX has C++23 and the library of GCC 16])
user_CXXFLAGS=$CXXFLAGS
CXXFLAGS="-std=c++23 $CXXFLAGS"
AC_COMPILE_IFELSE([AC_LANG_PROGRAM([[#include <version>]],
                                   [[static_assert(__cplusplus >= 202302L && _GLIBCXX_RELEASE >= 16);]])],
    [AC_MSG_RESULT([yes])], [TERN_OLD_COMPILER])
CXXFLAGS=$user_CXXFLAGS

TERN_SWITCH([werror], [treat warnings as errors])
TERN_SWITCH([sanitizers], [build with sanitizers: =address,undefined (the default) or =thread])
TERN_SWITCH([fuzzers], [instrument for libFuzzer, for "make fuzz"; needs Clang])

AS_IF([test "$enable_sanitizers" = yes], [enable_sanitizers=address,undefined])
AS_IF([test "$enable_sanitizers" != no],
    [SANITIZER_FLAGS="-fsanitize=$enable_sanitizers -fno-sanitize-recover=all -fno-omit-frame-pointer"])
AS_IF([test "$enable_fuzzers" = yes], [SANITIZER_FLAGS="$SANITIZER_FLAGS -fsanitize=fuzzer-no-link"])
AS_IF([test -n "$SANITIZER_FLAGS"],
    [AC_MSG_CHECKING([whether $CXX links with $SANITIZER_FLAGS])
     CXXFLAGS="$SANITIZER_FLAGS $CXXFLAGS"
     AC_LINK_IFELSE([AC_LANG_PROGRAM()], [AC_MSG_RESULT([yes])],
         [AC_MSG_RESULT([no])
          TERN_MISSING([a compiler with these sanitizers], [clang-22 libclang-rt-22-dev])])
     CXXFLAGS=$user_CXXFLAGS])
AS_IF([test -n "$SANITIZER_FLAGS"], [AC_DEFINE([TERN_SANITIZED], [1], [Define if a sanitizer must see every copy.])])
# Clang warns of each "omp simd" loop that stays scalar, as all do under a sanitizer.
AS_IF([$CXX --version | grep -q clang], [unvectorised_is_fine=-Wno-pass-failed])
AC_SUBST([unvectorised_is_fine])
AC_SUBST([SANITIZER_FLAGS])
AC_SUBST([SANITIZERS], [${enable_sanitizers#no}])
AM_CONDITIONAL([SANITIZED], [test -n "$SANITIZER_FLAGS"])
AM_CONDITIONAL([WERROR], [test "$enable_werror" = yes])

dnl ---- Libraries ----

PKG_PROG_PKG_CONFIG
AS_IF([test -z "$PKG_CONFIG"], [AC_MSG_ERROR([pkg-config is missing: install the Debian package pkgconf])])

TERN_MODULE([PMIX], [pmix >= 4.2], [libpmix-dev])
TERN_MODULE([HWLOC], [hwloc >= 2.4], [libhwloc-dev])
TERN_MODULE([FMT], [fmt >= 9], [libfmt-dev])
TERN_MODULE([CLI11], [CLI11 >= 2.1], [libcli11-dev])
TERN_MODULE([JSON], [nlohmann_json], [nlohmann-json3-dev])

AC_MSG_CHECKING([for Boost >= 1.81])
AC_COMPILE_IFELSE([AC_LANG_PROGRAM([[#include <boost/version.hpp>]],
                                   [[static_assert(BOOST_VERSION >= 108100, "");]])],
    [AC_MSG_RESULT([yes])],
    [AC_MSG_RESULT([no])
     TERN_MISSING([Boost >= 1.81], [libboost1.81-dev])])

AC_ARG_WITH([verbs], [AS_HELP_STRING([--without-verbs], [leave out the InfiniBand and RoCE transport])],
    [], [with_verbs=yes])
AS_IF([test "$with_verbs" != no],
    [PKG_CHECK_MODULES([VERBS], [libibverbs librdmacm], [],
         [TERN_MISSING([rdma-core (or configure --without-verbs)], [libibverbs-dev librdmacm-dev])])
     AC_DEFINE([TERN_HAVE_VERBS], [1], [Defined if the verbs transport is built.])
     AC_SUBST([VERBS_MODULES], ["libibverbs librdmacm"])])
AM_CONDITIONAL([HAVE_VERBS], [test "$with_verbs" != no])

AC_ARG_WITH([libfabric],
    [AS_HELP_STRING([--with-libfabric], [build the libfabric provider (default: if libfabric is found)])],
    [], [with_libfabric=auto])
AS_CASE([$with_libfabric],
    [no], [],
    [auto], [PKG_CHECK_MODULES([FABRIC], [libfabric], [with_libfabric=yes],
                 [with_libfabric="no (needs the Debian package libfabric-dev)"])],
    [with_libfabric=yes
     TERN_MODULE([FABRIC], [libfabric], [libfabric-dev])])
AM_CONDITIONAL([HAVE_FABRIC], [test "$with_libfabric" = yes])

PKG_CHECK_MODULES([CMOCKA], [cmocka], [have_cmocka=yes],
    [have_cmocka="no (needs the Debian package libcmocka-dev)"])
AM_CONDITIONAL([HAVE_CMOCKA], [test "$have_cmocka" = yes])

AS_IF([test -n "$missing"], [AC_MSG_ERROR([missing: $missing
On Debian: apt-get install$missing_packages])])

PKG_INSTALLDIR
AC_CONFIG_FILES([Makefile])
AC_OUTPUT

AC_MSG_NOTICE([Tern $PACKAGE_VERSION
  prefix:             $prefix
  verbs transport:    $with_verbs
  libfabric provider: $with_libfabric
  tests:              $have_cmocka])
