#!/bin/bash
# However a job under ternrun ends, it ends soon, says why, and leaves nothing.
# shellcheck disable=SC2016 # the ranks' shells expand these
. "$(dirname "$0")/common.sh"
side_by_side=4

# reports STATUS PATTERN COMMAND...: and ternrun says nothing else.
reports() {
    exits "$1" "${@:3}"
    says "^ternrun: $2"
    lines 1 '^ternrun:'
    none_named rank
}

test_a_crash() { reports 137 'rank 2 \(rank, pid [0-9]+\) was killed by SIGKILL' ternrun -n 6 rank crash 2; }
test_a_crash_in_init() { reports 137 'rank 2 .* was killed' ternrun -n 6 rank crash-in-init 2; }
test_an_exit_without_finalize() { reports 1 'rank 3 .* without calling tern_finalize' ternrun -n 4 rank no-finalize; }

# The kernel takes a while to free the first rank's memory, and the second fails meanwhile.
test_a_slow_crash_is_blamed_before_its_victim() {
    mkfifo data
    exits 137 ternrun sh -c 'echo $$ >pid; exec dd if=/dev/zero of=data bs=256M count=1' : \
        sh -c 'exec <data; head -c 1 >/dev/null; kill -KILL $(cat pid)
               while grep -qs . /proc/$(cat pid)/cmdline; do :; done; exit 3'
    says '^ternrun: rank 0 .* was killed'
}

test_an_abort() {
    for _ in {1..10}; do
        reports 7 'rank 1 .* aborted the job with status 7' ternrun --keep-going -n 6 rank abort 1
        lines 1 'the mesh is inside out'
    done
    exits 1 ternrun -n 2 rank abort-256
    exits 1 rank abort-256
}

test_an_exit_before_init() {
    reports 1 'rank 2 .* before calling tern_init' ternrun -n 2 rank : sleep 0.3
    reports 1 'rank 0 .* before calling tern_init' ternrun --keep-going true : -n 2 sh -c 'sleep 0.3; exec rank'
    reports 3 'rank 2 .* exited with status 3' ternrun -n 2 rank : sh -c 'exit 3'
}

test_the_ranks_last_words_come_before_the_report() {
    exits 3 ternrun -n 1 sleep 600 : sh -c 'echo "no input file" >&2; exit 3'
    [[ $(head -n 1 output) == 'no input file' ]]
}

test_a_failure_after_finalize_lets_the_others_finish() {
    reports 5 'rank 2 .* exited with status 5' ternrun --grace 0.1 \
        -n 2 sh -c 'rank && touch finalized$PMIX_RANK && sleep 1 && echo lived' : \
        sh -c 'rank; until [ -e finalized0 ] && [ -e finalized1 ]; do sleep 0.02; done; exit 5'
    lines 2 '^lived$'
}

test_keep_going() {
    reports 137 'rank 0 .* was killed' ternrun --keep-going -n 4 rank crash 0
    lines 3 '^finished'
    exits 137 ternrun --keep-going -n 3 rank crash-in-init 1
    lines 2 'rank 1 on host .* published no address'
}

# Rank 2 keeps the others waiting in a fence. It dies with rank 1 while the PMIx server is stopped.
two_die_unseen() {
    start ternrun --keep-going -n 3 rank hang
    soon has_lines 3 ^rank
    server=$(pgrep --exact ternrun-pmix)
    sleep 0.2
    kill -STOP "$server"
    for rank in 2 1; do
        kill -KILL "$(sed -n "s/^rank $rank of .* pid //p" output)"
        soon has_lines 1 "^ternrun: rank $rank .* was killed"
    done
}

# libpmix ends that fence twice, and may then crash or hang.
test_keep_going_past_simultaneous_deaths() {
    two_die_unseen
    kill -CONT "$server"
    ends_with 137
    says '^finished$|the launcher is gone'
}

test_a_server_that_hangs() {
    two_die_unseen
    ends_with 137
    says "^ternrun: the job's PMIx server has crashed or hung"
    none_named 'rank|ternrun.*'
}

full_test_a_server_that_works_is_left_alone() {
    start ternrun --keep-going -n 3 rank hang
    soon has_lines 3 ^rank
    kill -KILL "$(sed -n 's/^rank 0 of .* pid //p' output)"
    sleep 13
    pgrep --exact ternrun-pmix
    lines 1 '^ternrun:'
}

test_a_timeout() {
    reports 124 'the job has run out of its 500 ?ms, with 2 of 2 ranks' ternrun --timeout 0.5s -n 2 sleep 600
    succeeds ternrun --timeout '10 MIN' -n 2 true
}

test_a_timeout_while_the_reader_stalls() {
    { ternrun --timeout 0.3 -n 2 yes 2>output || echo $? >status; } |
        { sleep 0.5 && soon none_named yes && cat >/dev/null; }
    [[ $(<status) == 124 ]]
}

test_kills_ranks_that_ignore_it_or_are_stopped() {
    exits 124 ternrun --timeout 0.3 --grace 0.2 sh -c 'trap "" TERM; sleep 600; :' : sh -c 'kill -STOP $$'
    none_named sleep
}

test_ends_what_ranks_leave_behind() {
    succeeds ternrun --grace 10min -n 2 sh -c '(sleep 0.1; echo late) &'
    prints late late
    succeeds ternrun --grace 0.1 -n 2 sh -c 'setsid sleep 600 &'
    none_named sleep
}

test_spares_the_children_of_its_shell() {
    succeeds sh -c 'sleep 600 & exec ternrun --grace 0 -n 2 true'
    soon pgrep --exact sleep
}

test_forwards_signals() {
    local program='trap "echo usr1" USR1; trap "echo term; exit" TERM; echo ready; while :; do sleep 0.1; done'
    start ternrun --grace 10min -n 3 sh -c "$program"
    soon has_lines 3 ready
    kill -USR1 "$started"
    soon has_lines 3 usr1
    kill -TERM "$started"
    ends_with 143
    prints {ready,usr1,term}{,,}
}

in_state() { (($(pgrep --count --runstates "$1" --exact rank) == 2)); }
test_stops_and_continues() {
    start ternrun -n 2 rank hang
    soon has_lines 2 ^rank
    kill -TSTP "$started"
    soon in_state T
    soon pgrep --runstates T --exact ternrun
    kill -CONT "$started"
    soon in_state S
}

test_ctrl_c_reaches_each_rank_once() {
    echo 'trap "echo interrupted" INT; echo ready; until [ -e enough ]; do sleep 0.1; done' >program
    : >output
    { soon has_lines 2 ready && printf '\3' && soon has_lines 2 interrupted && sleep 0.3 && touch enough; } |
        exits 130 script -qec 'exec ternrun --grace 10min -n 2 sh program' /dev/null
    lines 2 interrupted
}

test_ranks_do_not_outlive_it() {
    # The last is beyond the kernel's reach, under a wrapper.
    start ternrun -n 2 rank hang 0 : sh -c 'rank; :'
    soon has_lines 3 ^rank
    kill -KILL "$started"
    soon none_named 'rank|ternrun.*'
}

killed_at_random() {
    RANDOM=23
    for ((round = 0; round < $1; ++round)); do
        start setsid ternrun -n 4 "${@:2}"
        sleep "0.0$((RANDOM % 6))$((RANDOM % 10))"
        kill -KILL -- "-$started" "$started" 2>/dev/null || :
        wait "$started" 2>/dev/null || :
    done
    soon none_named 'rank|suite|ternrun.*'
    [[ -z $(find /dev/shm "$TMPDIR" -mindepth 1)$(tail -q -n +2 /proc/sysvipc/*) ]] || fail "something is left"
}
test_sigkill_leaves_nothing() { killed_at_random 20 rank hang; }
full_test_sigkill_leaves_nothing_of_a_real_job() { killed_at_random 200 suite; }

run_tests "$@"
