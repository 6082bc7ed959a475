#!/bin/bash
# Whole jobs between two emulated Soft-RoCE hosts, under mpirun, as an unprivileged user. One boot serves all.
if [[ ! -e /run/work/bin/across ]]; then
    export TEST_DEADLINE=${TEST_DEADLINE:-900} EMULATED_SECONDS=${EMULATED_SECONDS:-$((${CHECK_FULL:-0} == 1 ? 5400 : 1800))}
    exec "$(dirname "$0")/../../contrib/emulated-hosts" bash "$0" "$@"
fi
export TERN_TRANSPORTS=verbs
# shellcheck source=test/job/runner.sh
. "$(dirname "$0")/../job/runner.sh"

side_by_side=1

passes() {
    succeeds across 2 "$@" --transport verbs --deadline 600
    says '^ok finalize'
}

# What shows most about a transport in the least time, unless CHECK_FULL asks for all the standard cases.
sample=()
full || sample=(sizes truncation order stream)

on_both() { as-root a sh -ec "$1" && as-root b sh -ec "$1"; }

# while_changed CHANGE UNDO COMMAND...: both run on both hosts.
while_changed() {
    # shellcheck disable=SC2064
    trap "on_both ${2@Q}" EXIT
    on_both "$1"
    "${@:3}"
}

with_loss() {
    while_changed 'tc qdisc add dev eth1 root netem loss 10%' 'tc qdisc del dev eth1 root' "$@" --expect packets_resent
}

# whole_suite BULK KIB [CASE]...: the counters must show the method that these allow.
whole_suite() {
    local counters=(--expect-no rc_bytes_received --expect-no ud_zcopy_bytes_received --expect-no zero_copy_fallbacks)
    case $1:$2 in
    auto:8192 | rc:8192) counters[0]=--expect ;;
    ud-zcopy:8192) counters[2]=--expect ;;
    esac
    if (($2 == 8192)); then counters+=(--expect shortcuts_opened); fi
    TERN_LOG=info TERN_BULK=$1 passes bash -c "ulimit -l $2"' && exec "$@"' - suite --quick "${@:3}" "${counters[@]}"
    if [[ $2 == 64 && $1 != copy ]]; then says 'needs 1MiB of locked memory, .* is 64KiB'; fi
}

for bulk in auto rc ud-zcopy copy; do
    for kib in 8192 64; do define "full_test_${bulk}_$kib" whole_suite $bulk $kib; done
done
if ! full; then
    define test_auto_8192 whole_suite auto 8192
    define test_rc_64 whole_suite rc 64 "${sample[@]}"
fi

test_ud_zcopy_with_loss() {
    TERN_BULK=ud-zcopy with_loss passes suite --quick "${sample[@]}" --expect ud_zcopy_packets_repeated
}
full_test_copy_with_loss() { TERN_BULK=copy with_loss passes suite --quick --expect-no rc_bytes_received; }
full_test_rc_with_loss() { TERN_BULK=rc with_loss passes suite --quick order replaced_pages; }

# On b the address moves to a later GID index, behind a gap, and the MTU is Ethernet's usual one.
test_hosts_that_differ() {
    trap 'as-root b ip link set dev eth1 mtu 4200' EXIT
    as-root b sh -ec 'ip address flush dev eth1 scope global; ip link set dev eth1 mtu 1500
        ip address add 198.18.3.2/24 dev eth1; ip address add 198.18.1.2/24 dev eth1
        ip address del 198.18.3.2/24 dev eth1'
    TERN_LOG=info TERN_VERBS_PATHS=always passes suite --quick replaced_pages --expect rc_bytes_received \
        --expect paths_resolved
    says 'GID 1 = 198.18.1.1 .* MTU 4096' 'GID 2 = 198.18.1.2 .* MTU 1024'
    fails on b env TERN_TRANSPORTS=verbs TERN_VERBS_GID_INDEX=1 TERN_DEVICES=rxe0 "$BUILD_DIR/test/job/suite"
    says 'TERN_VERBS_GID_INDEX is 1, but .*GID 2 = 198.18.1.2 \(RoCE v2, eth1\)'
}

test_ranks_first_meet_while_rail_0_is_down() {
    TERN_DEVICES=rxe1,rxe0 while_changed 'tc qdisc add dev eth2 root netem loss 100%' 'tc qdisc del dev eth2 root' \
        passes suite --quick ping_pong --expect rail_failovers
}

# It outlasts the adapter's retries, as the stall of a loaded host can.
full_test_an_outage_costs_no_copy() {
    TERN_LOG=info start across 2 -x STOP_FILE="$PWD/stop" suite --transport verbs --expect-no zero_copy_fallbacks until_told
    await 600 '^under way'
    for _ in {1..5}; do
        as-root b sh -ec 'tc qdisc add dev eth1 root netem loss 100%; sleep 1; tc qdisc del dev eth1 root; sleep 1'
    done
    touch stop
    finishes
}

mend_rail() {
    as-root b ip link set dev eth2 up
    as-root a tc qdisc del dev eth2 root
}

# Starts a job, and cuts the rail that is in the ranks' addresses. QEMU would hold back what a sends to a link
# that is down, where a cut cable loses it, and Soft-RoCE cannot destroy a queue pair whose packets are held.
cut_rail() {
    trap 'mend_rail || :' EXIT
    TERN_BULK=$1 TERN_DEVICES=rxe1,rxe0 start across 2 -x STOP_FILE="$PWD/stop" suite --transport verbs until_told
    await 600 '^under way'
    as-root a tc qdisc add dev eth2 root netem loss 100%
    as-root b ip link set dev eth2 down
    await 60 'rxe1:1 is down'
}

test_rail_is_cut_for_good() {
    cut_rail rc
    touch stop
    finishes
}

rail_is_cut() {
    cut_rail "$1"
    sleep 1
    mend_rail
    await 60 'rxe1:1 is up again'
    touch stop
    finishes
}
test_rail_is_cut() { rail_is_cut rc; }
full_test_rail_is_cut_under_ud_zcopy() { rail_is_cut ud-zcopy; }

run_tests "$@"
