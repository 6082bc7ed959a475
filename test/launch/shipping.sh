#!/bin/bash
# Tern, installed from the release tarball, from a git clone and from the Debian packages, serves an ordinary
# user once its source is gone. `contrib/check --full` runs this. It needs root or sudo, and installs nothing on
# this machine: the packages go into a mount namespace.
. "$(dirname "$0")/../job/runner.sh"
side_by_side=1
deadline=3600

((EUID == 0)) || exec sudo --set-home env PATH="$USERS_PATH" BUILD_DIR="$BUILD_DIR" bash "$0" "$@"
enclosure=(unshare --mount)

# The same sources are compiled again and again, in other folders, and by debhelper with another HOME.
CCACHE_DIR=$(ccache --get-config cache_dir) || exit
export PATH=/usr/lib/ccache:$PATH CCACHE_DIR CCACHE_BASEDIR=$PWD CCACHE_NOHASHDIR=1

unpack_tarball() {
    "$SOURCE_DIR/contrib/build" -- --silent dist
    mv "$BUILD_DIR/tern-$(sed -n 's/^PACKAGE_VERSION = //p' "$BUILD_DIR/Makefile").tar.gz" tarball
    mkdir tern
    tar -xf tarball -C tern --strip-components=1
}

# serves_a_user BINDIR LIBDIR
serves_a_user() {
    cp -r tern/test .
    rm -rf tern
    chmod 755 . ..
    for folder in "$BUILD_DIR" "$SOURCE_DIR"; do mount -t tmpfs tmpfs "$folder"; done
    setpriv --reuid nobody --regid nogroup --clear-groups env -i PATH="$USERS_PATH" BINDIR="$1" LIBDIR="$2" \
        bash test/launch/installed.sh
}

test_tarball() {
    unpack_tarball
    BUILD_DIR=tern/build tern/contrib/build --prefix="$PWD/prefix" {ACLOCAL,AUTOCONF,AUTOHEADER,AUTOMAKE}=false \
        -- --silent install
    serves_a_user "$PWD/prefix/bin" "$PWD/prefix/lib"
}

# It takes what is committed.
from_a_clone() {
    git -c safe.directory='*' clone --quiet "$SOURCE_DIR" tern
    BUILD_DIR=tern/build tern/contrib/build --prefix="$PWD/prefix" -- --silent install
    serves_a_user "$PWD/prefix/bin" "$PWD/prefix/lib"
}
if [[ -e $SOURCE_DIR/.git ]]; then define test_clone from_a_clone; fi

test_packages() {
    unpack_tarball
    BUILD_DIR=tern/build tern/contrib/build-deb
    mkdir changes
    mount -t tmpfs tmpfs changes
    for folder in /etc /usr /var/{cache,lib,log}; do
        mkdir -p "changes$folder"/{upper,work}
        mount -t overlay -o "lowerdir=$folder,upperdir=changes$folder/upper,workdir=changes$folder/work" overlay "$folder"
    done
    dpkg --install tern/build/deb/{libtern0,libtern-dev,tern}_*.deb
    serves_a_user /usr/bin "/usr/lib/$(dpkg-architecture --query DEB_HOST_MULTIARCH)"
    succeeds fi_info --provider tern
}

run_tests "$@"
