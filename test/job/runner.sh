# shellcheck shell=bash
# Runs a script's test_* functions side by side. Source it, define them, and end with `run_tests "$@"`.
#
# Each runs under `set -e`, in an empty folder of its own, and its output is shown only if it fails.
# full_test_* functions run too when CHECK_FULL=1. Arguments choose tests by pattern:
#
#   cd BUILD_DIR && bash ../test/job/transports.sh 'udp*'

script=$(realpath "$0")
SOURCE_DIR=${SOURCE_DIR:-$(realpath "$(dirname "${BASH_SOURCE[0]}")/../..")}
BUILD_DIR=${BUILD_DIR:-$PWD}
export USERS_PATH=${USERS_PATH:-$PATH} # without the build folder
export SOURCE_DIR BUILD_DIR PATH=$BUILD_DIR:$BUILD_DIR/test/job:$PATH

# How many tests run at once: raise it in a script whose tests mostly sleep.
side_by_side=2
deadline=${TEST_DEADLINE:-240}

full() { [[ ${CHECK_FULL:-} == 1 ]]; }

fail() {
    echo "FAILED: $*" >&2
    exit 1
}

# Defines test_NAME as a command: for tests that differ only in their arguments.
define() {
    local name=$1
    shift
    eval "$name() { ${*@Q}; }"
}

# with NAME=VALUE... COMMAND: like env, but COMMAND may be a function.
with() (
    while [[ $1 == [A-Z]*=* ]]; do
        export "${1?}"
        shift
    done
    "$@"
)

# These keep a command's output, both streams, in the file "output".
succeeds() { "$@" >output 2>&1 || fail "status $? from: $*"; }
fails() { if "$@" >output 2>&1; then fail "success from: $*"; fi; }
# exits STATUS COMMAND...
exits() {
    local status=0
    "${@:2}" >output 2>&1 || status=$?
    ((status == $1)) || fail "status $status, not $1, from: ${*:2}"
}

# Starts a command in the background, as $started.
start() {
    : >output
    "$@" >output 2>&1 &
    started=$!
}
finishes() { wait "$started" || fail "status $? from the command in the background"; }
stop() {
    kill "$started" || fail "the command in the background has ended by itself"
    wait "$started" || :
}

# Each argument is an extended regular expression that some line of the output must match, or none may.
says() { for pattern; do grep -Eq -e "$pattern" output || fail "the output lacks /$pattern/"; done; }
never_says() { for pattern; do ! grep -Eq -e "$pattern" output || fail "the output has /$pattern/"; done; }

# Besides the suite's own lines, the output has at most this many. Now and then mpirun loses a harmless
# race with its own child, and says so.
remarks_at_most() {
    (($(grep -Evc '^(ok |under way$)|plm:rsh: Warning: setpgid' output) <= $1)) || fail "more than $1 lines of remarks"
}

# await SECONDS PATTERN: until the command in the background prints it. The time only ends a test that has
# failed, so it is far longer than a loaded machine takes.
await() {
    local end=$((SECONDS + $1))
    until grep -Eq -e "$2" output; do
        if ((SECONDS > end)) || ! kill -0 "$started" 2>/dev/null; then says "$2"; fi
        sleep 0.1
    done
}

# job N [SUITE ARGUMENT]...: runs the suite on this host; it must pass, and Tern must have nothing to say.
job() {
    succeeds ternrun -n "$1" suite "${@:2}"
    says '^ok finalize'
    remarks_at_most 0
}

# survives CASE [N]: the case kills one of N ranks, or of three, and the others finish, sooner than the default
# TERN_PEER_TIMEOUT would let them.
survives() {
    fails ternrun --keep-going -n "${2:-3}" suite --deadline 50 "$1"
    says "^ok $1" '^ok finalize'
    never_says FAILED
}

# over shm|udp|udp6|lossy_udp|lossy_udp6 COMMAND...: chooses a transport within this host, for the suite to verify.
heavy_faults=loss=10%,duplicate=5%,reorder=5%
over() (
    export TERN_TRANSPORTS=udp TERN_DEVICES=127.0.0.1/32
    case $1 in
    shm) TERN_TRANSPORTS=shm && unset TERN_DEVICES ;;
    *6) TERN_DEVICES=::1/128 ;;
    esac
    if [[ $1 == lossy_* ]]; then export TERN_FAULTS=$heavy_faults; fi
    export EXPECTED_TRANSPORT=$TERN_TRANSPORTS
    "${@:2}"
)

# Sourcing scripts may set this to a command that each test runs inside.
enclosure=()

run_and_report() {
    local folder=$scratch/$1 began=$SECONDS
    mkdir "$folder"
    if (cd "$folder" && timeout --kill-after=5 "$deadline" "${enclosure[@]}" bash "$script" --one "$1") \
        >"$folder.log" 2>&1 </dev/null; then
        echo "PASS: ${1#*test_} ($((SECONDS - began)) s)"
        touch "$folder.passed"
    else
        printf 'FAIL: %s\n%s\n' "${1#*test_}" "$(tail -q -n 40 "$folder/output" "$folder.log" 2>&1 | sed 's/^/    /')"
    fi
}

run_tests() {
    if [[ ${1:-} == --one ]]; then
        set -eo pipefail
        trap 'kill $(jobs -p) 2>/dev/null || :' EXIT
        "$2"
        exit
    fi
    local name pattern names=() passed
    for name in $(compgen -A function test_) $(if full; then compgen -A function full_test_; fi); do
        for pattern in "${@:-*}"; do
            # shellcheck disable=SC2053
            if [[ ${name#*test_} == $pattern ]]; then names+=("$name") && break; fi
        done
    done
    scratch=$(mktemp -d)
    trap 'rm -rf "$scratch"' EXIT
    for name in "${names[@]}"; do
        while (($(jobs -rp | wc -l) >= side_by_side)); do wait -n; done
        run_and_report "$name" &
    done
    wait
    passed=$(find "$scratch" -maxdepth 1 -name '*.passed' | wc -l)
    echo "$passed passed, $((${#names[@]} - passed)) failed"
    ((passed > 0 && passed == ${#names[@]}))
}
