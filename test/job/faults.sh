#!/bin/bash
# Waiting, slow and dead ranks, and hangs. These mostly sleep, so many run at once.
# shellcheck source=test/job/runner.sh
. "$(dirname "$0")/runner.sh"
side_by_side=32

# deadlocks N CASE PATTERN...: the report comes, and leaves the job running.
deadlocks() {
    local arguments
    read -ra arguments <<<"$2"
    start ternrun -n "$1" suite "${arguments[@]}"
    await 100 '^deadlock'
    sleep 1
    says "${@:3}"
    stop
}

ring_that_buffering_hides() {
    succeeds ternrun -n 3 suite send_first_ring
    TERN_RNDV_SHM=0 TERN_RNDV_NET=0 deadlocks 3 send_first_ring 'rank 0' 'rank 1' 'rank 2' 4711 '\b1 (B|byte)'
}

stall_report() {
    TERN_STALL_REPORT=1s start ternrun -n 2 suite --count 600 slow_rank
    await 100 '^stall.*rank 0.*4711'
    never_says '^deadlock'
    stop
}

unreceived() {
    succeeds ternrun -n 2 suite unreceived
    says 'rank 1.*4711|4711.*rank 1' '\b123 (B|bytes)' '4712.*300007' 4713
}

for path in shm udp; do
    define "test_${path}_reports_send_first_ring" over $path deadlocks 3 '--count 1100000 send_first_ring' \
        'rank 0' 'rank 1' 'rank 2' 4711 1100000
    define "test_${path}_reports_wrong_tag" over $path deadlocks 2 wrong_tag 4712 4711 '\b123 (B|bytes)'
    define "test_${path}_reports_any_source_with_no_sender" over $path deadlocks 3 nobody_sends 4711
    define "test_${path}_reports_ring_that_buffering_hides" over $path ring_that_buffering_hides
    define "test_${path}_reports_stall_if_asked" over $path stall_report
    define "test_${path}_lists_unreceived_messages" over $path unreceived
    for case in slow_rank slow_thread timed_wait slow_possible_sender; do
        define "test_${path}_is_silent_about_$case" over $path job 3 $case
    done

    for case in killed_during_{trickle,receive,probe} killed_while_it_{receives,sends} killed_after_{sending,closing} \
        killed_{before_matching,leaving_child,within_a_record}; do
        define "test_${path}_survives_rank_$case" over $path survives "$case"
    done
    define "test_${path}_gives_up_on_any_source_when_alone" over $path survives killed_as_last_possible_sender 2
    for case in computes_past_timeout one_rank_stopped all_ranks_stopped late_to_finalize; do
        define "test_${path}_loses_nobody_when_$case" over $path job 3 $case
    done

    define "test_${path}_sleeps_while_waiting" over $path job 3 --quick idle_wait idle_endpoint
    define "full_test_${path}_sleeps_through_long_waits" over $path job 2 idle_wait
done

for case in killed_while_it_{receives,sends}; do
    define "test_shm_without_cross_memory_survives_rank_$case" with TERN_SHM_CROSS_MEMORY=off over shm survives "$case"
done

test_shm_loses_nobody_when_stopped_past_timeout() { over shm job 2 stopped_past_timeout; }
test_udp_tells_a_rank_that_it_was_given_up() {
    over udp fails ternrun --keep-going -n 2 suite stopped_past_timeout
    says 'rank 0, .*peer lost.*rank 1' 'rank 1, .*peer lost.*rank 0'
}

test_udp_waits_end_when_nothing_gets_through() {
    TERN_FAULTS=loss=100% TERN_PEER_TIMEOUT=1s over udp fails ternrun -n 2 suite ping_pong
    says 'peer lost.*rank [01]'
}

run_tests "$@"
