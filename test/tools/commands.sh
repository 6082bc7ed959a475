#!/bin/bash
# tern-perf and tern-info, as users run them.
# shellcheck source=test/job/runner.sh disable=SC2016
source "$(dirname "$0")/../job/runner.sh"

# shellcheck disable=SC2031
export TERN_DEVICES=lo

corrupting() {
    ternrun -n 2 env LD_PRELOAD="$BUILD_DIR/test/tools/.libs/corrupter.so" ASAN_OPTIONS=verify_asan_link_order=0 "$@"
}

# The output is JSON for which every jq expression is true.
holds() { for claim; do jq -e "$claim" output >/dev/null || fail "untrue: $claim"; done; }

perf() { ternrun -n 2 tern-perf --time 2ms "$@"; }

test_help_version_and_mistakes() {
    for command in tern-info tern-perf; do
        exits 0 $command --help
        says "^Usage: $command"
        exits 0 $command --version
        says "^$command \(Tern\) [0-9]+\.[0-9]+\.[0-9]+$"
        exits 2 $command --bogus
        says "^$command: .*--bogus"
    done
    exits 1 bash -c 'tern-info --check >/dev/full'
    says 'No space left'
}

test_perf_refuses_bad_options() {
    while read -r complaint options; do
        # shellcheck disable=SC2086
        exits 2 tern-perf $options
        says "$complaint"
    done <<'END'
no.test."speed"      speed
--sizes:."-8"        --sizes=-8
--sizes:."8Q"        --sizes 8Q
--sizes:."8"         --sizes 1K..8
--sizes:."99999999T" --sizes 99999999T
--depths:."0"        matching --depths 0
--window             --window 0
--time:."0"          --time 0
--time:."nan"         --time nan
--time:."-1ms"       --time=-1ms
two.different        --ranks 1,1
table,.csv,.json     --format xml
\.png                --chart speed.txt
host's.memory        bandwidth --sizes 64G --window 1000000
ternrun.-n.2         latency
END
    exits 2 perf --ranks 0,2
    says 'ranks are 0 to 1'
}

test_perf_takes_a_quick_look() {
    succeeds perf
    says '^rank 0 to rank 1 over shm' '^latency \(us\)' '^rate \(Mmsg/s\)' '^bandwidth \(GB/s\)' '^ +8 B( +[0-9.]+){7}$'
}

test_perf_runs_every_test_between_any_two_ranks() {
    succeeds ternrun -n 3 tern-perf all -r 2,0 -t 2ms -s '0, 3,300 kb' -d 1,100 --check ALL --register -f JSON -q
    holds '.ranks == [2, 0]' '[.results[].test] | unique | length == 8' \
        '[.results[] | select(.test == "latency").size] == [0, 3, 307200]' \
        '[.results[] | select(.test == "wildcard").depth] == [1, 100]' \
        'all(.results[]; .rounds > 0)' \
        'all(.results[] | select(.unit == "us"); 0 < .best and .best <= .p50 and .p50 <= .p99 and .p99 <= .worst)' \
        'all(.results[] | select(.unit != "us"); .best >= .p50 and .p50 >= .p99 and .p99 >= .worst and .worst >= 0)'
}

# Delays are the one thing whose size is known, at least from below.
test_perf_sees_a_delay_and_a_paced_link() {
    succeeds over udp with TERN_FAULTS=delay=2ms perf latency -s 8 -f json -q
    holds '.transport == "udp"' '.results[0].best >= 2000'
    succeeds over udp with TERN_PACE=100MB/s perf bandwidth -s 1M -w 2 -f json -q
    holds '.results[0].mean | 0 < . and . < 0.15'
}

test_perf_keeps_progress_out_of_its_csv() {
    perf rate --sizes 016..48 --window 5 --format csv >output 2>progress
    [[ $(cut -d, -f1-4 output | xargs) == 'test,transport,size,depth rate,shm,16,5 rate,shm,32,5 rate,shm,48,5' ]] ||
        fail 'wrong rows'
    grep -q '^\[3/3\] rate 48 B$' progress || fail 'no progress'
}

test_perf_draws_a_chart_under_any_name() {
    local name="|touch ran; it's \`touch ran\`.svg"
    succeeds perf latency overlap -s 0,1K --chart "$name"
    never_says '[Ww]arning'
    grep -q receive-overlap "$name" || fail 'the chart lacks a panel'
    [[ ! -e ran ]] || fail 'the name was run as a command'
    succeeds perf rate -s 8 --chart speed.PNG
    [[ $(head -c 4 speed.PNG) == *PNG ]] || fail 'no PNG'

    exits 1 perf --chart missing/speed.png
    says 'cannot write missing/speed.png'
    never_says '^latency'
}

test_perf_notices_a_wrong_byte() {
    exits 1 corrupting tern-perf bandwidth -s 4K
    says 'a message of 4096 bytes from rank 0 arrived with wrong contents'
}

test_info_explains_the_host() {
    succeeds with TERN_RNDV_SHM='1 kb' TERN_RNDV_NTE=1 tern-info
    says '^Tern [0-9.]+ \(.*PMIx' '^  TERN_RNDV_SHM=1KiB  \(CHANGED from ' '^  TERN_LOG=warn  \(the default\)' \
        '^\* lo \(udp\)' 'warning +settings: TERN_RNDV_NTE is not a setting; the nearest is TERN_RNDV_NET' \
        'locked memory:' 'cross-memory attach:' 'socket buffers:' 'PMIx:'
    succeeds tern-info --devices
    never_says '^Settings' '^Checks'
}

test_info_reads_the_real_limits() {
    ulimit -S -l 48
    # In a user namespace, not even root may pass that limit.
    succeeds with TERN_UDP_BUFFER=1GiB unshare --map-root-user tern-info --check
    says 'locked memory: the limit is 48KiB' 'fix: sysctl -w net.core.rmem_max=1073741824'
}

test_info_fails_where_a_job_would() {
    exits 1 with TERN_LOG=$'"loud\\\xff' tern-info --json
    holds '.checks[0] | .verdict == "error" and (.finding | startswith("TERN_LOG cannot be \"loud\\"))' \
        '.settings[] | select(.name == "TERN_LOG") | .value == "warn" and .live'
    exits 1 with TERN_LOG=loud tern-info --settings
    says '^tern-info: TERN_LOG cannot be'
    exits 1 with TERN_DEVICES=nosuch0 tern-info --check
    says 'error .*nosuch0'
    exits 1 with SLURM_STEP_NUM_TASKS=4 tern-info --check
    says 'mpi=pmix'
}

test_info_maps_a_job() {
    succeeds ternrun -n 3 tern-info --job
    says '^3 ranks on 1 host$' ': 0-2$' '^  shm within a host: 3 pairs' '^   1 +[sS] +\. +[sS]$' ' 0 broken$'
    succeeds over udp ternrun -n 4 tern-info --job --json
    holds '.pairs | length == 6' 'all(.pairs[]; .transport == "udp" and .latency_us > 0 and .bandwidth_gb_s > 0)'
    exits 2 tern-info --job
    says 'ternrun -n 2'
}

# on_rank RANK NAME=VALUE [OPTION]...: maps a job of four in which one rank is special.
on_rank() {
    ternrun -n 4 bash -c '[[ $PMIX_RANK != "$0" ]] || export "$1"; exec tern-info --job "${@:2}"' "$@"
}

test_info_points_out_a_slow_pair() {
    succeeds over udp on_rank 3 TERN_FAULTS=delay=20ms
    says '^Slow pairs' '^   3 +U +U +U +\.$'
}

test_info_points_out_a_silent_rank() {
    exits 1 over udp on_rank 2 TERN_FAULTS=loss=100% --timeout 2s
    says '^   2 +X +X +\. +X$' 'rank 1 on .* and rank 2 on .*, over udp: no answer' ' 3 broken$'
}

test_info_points_out_corruption() {
    exits 1 corrupting tern-info --job
    says 'rank 0 on .* and rank 1 on .*, over shm: corrupts data'
}

run_tests "$@"
