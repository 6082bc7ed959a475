#!/bin/bash
# Whole jobs on the model, each rank on a host of its own.
export TERN_TRANSPORTS=verbs EXPECTED_TRANSPORT=verbs
# shellcheck source=test/job/runner.sh
. "$(dirname "$0")/../job/runner.sh"

preload=LD_PRELOAD=$BUILD_DIR/test/verbs/.libs/libmodel.so

# launch KIB N COMMAND...: with that much locked memory, on a new fabric.
launch() (
    ulimit -S -l "$1"
    rm -f fabric
    MODEL_FABRIC=$PWD/fabric ternrun -n "$2" "${flags[@]}" env "$preload" "${@:3}"
)
flags=()

passes() {
    succeeds launch "$@"
    says '^ok finalize'
    never_says FAILED
}

# whole_suite PROFILE BULK KIB: the counters must show the method that these allow.
whole_suite() {
    local method=$2 counters=(--expect-no rc_bytes_received --expect-no ud_zcopy_bytes_received) warnings=0
    case $1:$2 in
    datagram:auto) method=ud-zcopy ;;
    datagram:rc) method=copy ;;
    *:auto) method=rc ;;
    esac
    if (($3 == 64)); then method=copy; fi
    case $method in
    rc) counters[0]=--expect ;;
    ud-zcopy) counters[2]=--expect ;;
    esac
    if [[ $1 == datagram || $3 == 64 ]]; then counters+=(--expect-no shortcuts_opened); fi
    if [[ $2 != auto && $2 != "$method" ]]; then warnings=3; fi
    MODEL_PROFILE=$1 TERN_BULK=$2 passes "$3" 3 suite --quick "${counters[@]}"
    remarks_at_most "$warnings"
    if ((warnings != 0)); then says 'zero-copy is not possible: .*(no reliable connections|needs 1MiB .* is 64KiB)'; fi
}

for profile in infiniband roce datagram; do
    for bulk in auto rc ud-zcopy copy; do
        for kib in 8192 64; do define "test_${profile}_${bulk}_$kib" whole_suite $profile $bulk $kib; done
    done
done
full_test_unsampled() { passes 8192 3 suite; }

test_scattered_datagrams_with_loss() {
    MODEL_LOSS=10 TERN_BULK=ud-zcopy passes 8192 2 suite --quick --expect packets_resent \
        --expect ud_zcopy_packets_repeated
}

test_every_message_by_zero_copy() {
    TERN_RNDV_NET=0 TERN_RNDV_WINDOW=64K passes 8192 3 suite --quick sizes alignment truncation order \
        cancel_send_race --expect rc_bytes_received
}

test_path_records() {
    TERN_VERBS_PATHS=always passes 8192 3 suite --quick sizes all_to_all --expect paths_resolved \
        --expect rc_bytes_received
}

test_more_peers_than_queue_pairs() { TERN_VERBS_QUEUE_PAIRS=2 passes 8192 8 suite --quick all_to_all incast; }

test_shortcuts() { passes 8192 2 suite ping_pong --expect shortcuts_opened; }

test_more_peers_than_shortcuts_with_faults() {
    TERN_VERBS_SHORTCUTS=1 TERN_FAULTS=$heavy_faults passes 8192 4 suite --quick ping_pong order all_to_all
}

test_ranks_first_meet_while_rail_0_is_down() {
    MODEL_UNPLUGGED=1 TERN_DEVICES=model_0:1,model_0:2 passes 8192 3 suite --quick all_to_all --expect rail_failovers
}

test_ranks_first_meet_after_a_change_of_lid() {
    MODEL_NEW_LID=200 TERN_LOG=info passes 8192 2 suite --quick ping_pong
    says 'now has LID 200'
}

test_replaced_pages() { passes 8192 2 suite replaced_pages --expect-no zero_copy_fallbacks; }

# The rail that is cut is the one in the ranks' addresses.
rail_is_cut() {
    MODEL_CUT=1500000 TERN_BULK=$1 TERN_DEVICES=model_0:1,model_0:2 passes 8192 2 suite --quick replaced_pages sizes stream
    says 'model_0:1 is down'
}
for bulk in rc ud-zcopy copy; do define "test_rail_is_cut_$bulk" rail_is_cut $bulk; done

# on_rank_1 KIB N SCRIPT SUITE_ARGUMENT...: rank 1 runs the script first.
on_rank_1() {
    launch "$1" "$2" bash -c "if ((PMIX_RANK == 1)); then $3; fi; exec suite \"\$@\"" - "${@:4}"
}

test_one_rank_has_little_locked_memory() {
    succeeds on_rank_1 8192 3 'ulimit -l 64' --quick sizes all_to_all --expect rc_bytes_received
    remarks_at_most 0
}

test_too_little_locked_memory_is_explained() {
    fails launch 16 2 suite ping_pong
    says 'needs 32KiB of locked memory.*is 16KiB'
}

test_a_job_on_one_host_needs_no_locked_memory() {
    TERN_TRANSPORTS='' EXPECTED_TRANSPORT=shm passes 0 2 suite --quick ping_pong
    remarks_at_most 0
}

test_a_rank_without_verbs_is_reached_over_udp() {
    TERN_TRANSPORTS=verbs,udp TERN_DEVICES=lo EXPECTED_TRANSPORT='' succeeds on_rank_1 8192 3 \
        'export TERN_TRANSPORTS=udp' --quick sizes all_to_all --expect verbs_messages_sent --expect udp_messages_sent
}

test_a_port_is_named_with_or_without_an_interface() {
    for devices in model_0:2 model_0:2,lo; do
        TERN_TRANSPORTS=verbs,udp TERN_DEVICES=$devices passes 8192 2 suite --quick ping_pong
        remarks_at_most 0
    done
}

test_an_impossible_pair_is_explained() {
    TERN_VERBS_PKEY=0x7fff fails launch 8192 2 suite ping_pong
    says 'limited members of partition 0x7fff'
}

test_an_impossible_pair_changes_to_udp_if_it_may() {
    TERN_VERBS_PKEY=0x7fff TERN_TRANSPORTS=verbs,udp TERN_DEVICES=lo EXPECTED_TRANSPORT=udp passes 8192 2 suite \
        --quick ping_pong
    says 'UDP stands in for verbs .*limited members of partition 0x7fff'
}

test_ports_that_do_not_reach_each_other_are_explained() {
    MODEL_UNPLUGGED=1 TERN_PEER_TIMEOUT=1s fails launch 8192 2 suite ping_pong
    says 'never answered .*LID .*TERN_TRANSPORTS=shm,udp'
}

peer_is_killed() {
    flags=(--keep-going)
    EXPECTED_TRANSPORT='' TERN_BULK=$1 fails launch 8192 3 suite "$2"
    says "^ok $2" '^ok finalize'
    never_says FAILED
}
test_receiver_is_killed() { peer_is_killed rc killed_while_it_receives; }
test_sender_is_killed() { peer_is_killed ud-zcopy killed_while_it_sends; }

test_progress_while_computing() { passes 8192 2 suite sender_computes receiver_computes; }
test_a_long_wait_sleeps() { passes 8192 2 suite --quick idle_wait; }
full_test_beyond_4_gib() { passes 8192 2 suite --quick huge --expect rc_bytes_received; }

run_tests "$@"
