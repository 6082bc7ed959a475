#!/bin/bash
# What Tern says about waits that never end, and that it says nothing about those that may.
# shellcheck source=test/job/runner.sh
. "$(dirname "$0")/../job/runner.sh"
PATH=$BUILD_DIR/test/diagnosis:$PATH
side_by_side=32
linger=1

# deadlocks N SCENARIO PATTERN...: one report comes, and leaves the job running.
deadlocks() {
    start ternrun --keep-going -n "$1" ranks "$2"
    await 120 '^deadlock'
    touch reported
    sleep "$linger"
    says "${@:3}"
    (($(grep -c '^deadlock' output) == 1)) || fail "more than one report"
    stop
}

# ends N SCENARIO
ends() {
    succeeds ternrun -n "$1" ranks "$2"
    remarks_at_most 0
}

cycle() {
    deadlocks 3 receive_first '^deadlock: 3 of 3 ranks .*: 0 -> 1 -> 2 -> 0$' \
        '^  rank 2 on host .* waits to receive up to 8 bytes from rank 0 with tag 7$'
}

ring_of_one_byte() {
    ends 3 send_first
    TERN_RNDV_SHM=0 TERN_RNDV_NET=0 deadlocks 3 send_first \
        'rank 0 .* to send 1 byte to rank 1 with tag 7 \(not buffered: see TERN_RNDV_' \
        'nearest unmatched message: 1 byte from rank 2 with tag 7$'
}

partner_in_finalize() {
    deadlocks 3 partner_finalizes '^deadlock: [23] of 3' 'rank 0 .* waits in finalize' 'rank 1 .* from rank 0 with tag 7'
}

lack_of_credit() {
    TERN_UNEXPECTED_MAX=64K deadlocks 2 flood_first 'to send 1000 bytes to rank 1 .*TERN_UNEXPECTED_MAX'
}

wait_for_any() {
    deadlocks 3 any_of_the_blocked 'rank 0 .* waits for any of 2 requests' 'from rank 2 with tag 2$' \
        'rank 2 .* from rank 0 with tag 3$'
}

for path in shm udp lossy_udp; do
    for case in cycle ring_of_one_byte partner_in_finalize lack_of_credit wait_for_any; do
        prefix=$([[ $path != lossy_udp || $case == cycle ]] || echo full_)
        define "${prefix}test_${path}_reports_$case" over $path $case
    done
    define "test_${path}_is_silent_while_a_chain_waits" over $path ends 4 chain_behind_one_away
    define "test_${path}_is_silent_while_others_finalize" over $path ends 3 others_finalize
done
for path in shm udp; do
    define "test_${path}_is_silent_about_a_stopped_rank_with_mail" over $path ends 2 stopped_with_mail
done

test_reports_a_send_to_self() {
    deadlocks 1 send_to_self ': 0 -> 0$' 'to send 8 bytes to rank 0 with tag 7 \(synchronous\)'
}

test_reports_the_nearest_of_several_messages() {
    deadlocks 2 near_misses 'to probe a message from rank 0 with tag 7' \
        'nearest unmatched message of 3: 8 bytes from rank 0 with tag 8$'
}

test_reports_a_pair_once_while_others_run() {
    linger=6 deadlocks 4 pair_among_others '^deadlock: 2 of 4 ranks .*: 1 -> 2 -> 1$' 'all of 2 requests'
    never_says 'rank 0 on' 'rank 3 on'
}

test_reports_threads_that_all_wait() { deadlocks 2 every_thread 'and another thread waits' 'tag 7' 'tag 8'; }

test_reports_a_long_cycle_briefly() {
    deadlocks 20 receive_first '^deadlock: 20 of 20 .* 15 -> \.\.\. -> 0$' '^  and 4 more$'
}

for victim in first last; do
    define "test_reports_any_source_after_the_${victim}_rank_died" \
        deadlocks 3 "anyone_after_${victim}_died" '^deadlock: 2 of 3' 'from any rank with tag 7'
done

test_is_silent_while_any_request_may_complete() { ends 3 any_with_one_away; }
test_is_silent_while_a_stranger_may_send() { ends 1 stranger_sends; }
test_is_silent_about_a_cycle_of_waits_at_different_times() { ends 2 taking_turns; }

# Both ranks wait while the only message is lost again and again.
test_is_silent_while_a_message_is_resent() {
    local began=$SECONDS
    TERN_FAULTS=drop=1..14 TERN_RESEND_MIN=500ms TERN_RESEND_MAX=500ms over udp ends 2 round_trip
    ((SECONDS - began >= 5)) || fail "the message was not held up"
}

test_stall_is_reported_once_if_asked() {
    TERN_STALL_REPORT=' 200MS' start ternrun -n 2 ranks away_until_reported
    await 120 'tag 7'
    sleep 1
    touch reported
    finishes
    says '^stall: after 200ms, rank 1 on host .* still waits to receive up to 8 bytes from rank 0 with tag 7$'
    (($(grep -c 'tag 7' output) == 1)) || fail "more than one report"
    TERN_STALL_REPORT=10min ends 2 one_waits
}

run_tests "$@"
