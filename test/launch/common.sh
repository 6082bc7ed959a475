# shellcheck shell=bash
# What the launch tests share, beside the runner.
# shellcheck source=../job/runner.sh
. "$(dirname "${BASH_SOURCE[0]}")/../job/runner.sh"
PATH=$BUILD_DIR/test/launch:$PATH

# Each test has its own processes, network and /dev/shm, so that it sees exactly what a job leaves.
# shellcheck disable=SC2016
enclosure=(unshare --map-root-user --net --ipc --mount --pid --fork --kill-child --mount-proc bash -c '
    PATH=$PATH:/usr/sbin && ip link set dev lo up && mount -t tmpfs tmpfs /dev/shm && mkdir tmp &&
    TMPDIR=$PWD/tmp env --default-signal "$@"' enclosure)
# mpirun's hwloc would look for X displays.
export HWLOC_COMPONENTS=-gl,-opencl
# What script(1) runs its command with.
export SHELL=/bin/sh
unset OMP_NUM_THREADS

# For the command in the background.
ends_with() {
    local status=0
    wait "$started" || status=$?
    ((status == $1)) || fail "status $status, not $1"
}

# prints LINE...: the output is exactly these, in any order.
prints() { diff <(printf '%s\n' "$@" | sort) <(sort output) || fail "the output differs"; }

# lines COUNT PATTERN
lines() { (($(grep -Ec -e "$2" output) == $1)) || fail "not $1 lines match /$2/"; }

# soon COMMAND...: it succeeds within a minute.
soon() {
    local end=$((SECONDS + 60))
    until "$@"; do
        ((SECONDS <= end)) || fail "never: $*"
        sleep 0.02
    done
}
has_lines() { (($(grep -Ec -e "$2" output) >= $1)); }
none_named() { ! pgrep --runstates D,R,S,T --exact "$1" >/dev/null; }

# is_job N: the output is that of N ranks of one job, which all finished.
is_job() {
    for ((rank = 0; rank < $1; ++rank)); do lines 1 "^rank $rank of $1, $1 on "; done
    lines "$1" '^finished$'
}
