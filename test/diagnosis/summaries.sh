#!/bin/bash
# TERN_STATS and TERN_TRACE.
# shellcheck source=test/job/runner.sh
. "$(dirname "$0")/../job/runner.sh"
PATH=$BUILD_DIR/test/diagnosis:$PATH
side_by_side=4

one_summary() { (($(grep -c '^tern: summary' output) == 1)) || fail "not one summary"; }

# only_on RANK NAME=VALUE N SCENARIO
only_on() {
    # shellcheck disable=SC2016
    succeeds ternrun -n "$3" sh -c '[ "$PMIX_RANK" != "$0" ] || export "$1"; exec ranks "$2"' "$1" "$2" "$4"
}

counts_traffic() {
    TERN_STATS=1 succeeds ternrun -n 3 ranks traffic
    one_summary
    says '^tern: summary of 3 ranks' '^  self +3 messages, 24 B$' "^  $1 +36 messages, 3.2 MiB$" \
        '36 eager, 3 rendezvous, 0 held back' '^  unexpected +3[0-9] messages' ' 1[0-2] unexpected on rank'
    if [[ $1 == udp ]]; then says '^  packets +[1-9]'; else never_says packets hint; fi
}

leaves_matching_alone() {
    TERN_STATS=1 succeeds ternrun -n 3 ranks open_wildcard
    says 'summary of 3 ranks' ' 0 eager' '^  unexpected +0 messages'
    never_says 'never received'
}

survives_a_death() {
    TERN_STATS=1 TERN_TRACE=. TERN_PEER_TIMEOUT=2s fails ternrun --keep-going -n 3 ranks "$1"
    one_summary
    says 'summary of 2 of 3 ranks' '^ok rank 1'
    if [[ $1 == last_dies ]]; then
        says 'the trace of 2 of 3 ranks'
        [[ $(echo ./*-rank*.json) == ./tern-????????????-rank2.json ]] || fail "the wrong files are left"
    fi
}

test_stats_tell_who_waited() {
    TERN_STATS=on succeeds ternrun -n 2 ranks one_waits
    says 'from [0-4]?[0-9]\.[0-9]% on rank 0 to ([5-9][0-9]|100)\.[0-9]% on rank 1' ' 1 posted on rank 1'
}

test_stats_hint_at_the_memory_cap() {
    TERN_STATS=1 TERN_UNEXPECTED_MAX=64K succeeds ternrun -n 2 ranks outrun_receiver
    says 'hint .*raise TERN_UNEXPECTED_MAX from 64KiB'
}

test_stats_of_one_rank_hold_up_nobody() {
    only_on 1 TERN_STATS=1 3 traffic
    says 'summary of 1 of 3 ranks'
}

# holds FILTER: of the one trace in the folder "trace".
holds() { jq -e "$1" trace/*.json >/dev/null || fail "the trace does not satisfy: $1"; }
arrows='map(select(.bind_id)) | group_by(.bind_id) | map(sort_by(.name) | {receive: .[0], send: .[1], ends: length})'

traces_traffic() {
    TERN_TRACE=$PWD/trace succeeds ternrun -n 3 ranks traffic
    says "^tern: the trace is in $(echo "$PWD"/trace/*)$"
    remarks_at_most 1
    holds "$arrows"' | length == 39 and all(.ends == 2 and .send.flow_out and .receive.flow_in
        and .send.ts <= .receive.ts and (.send.args | [.tag, .context, .bytes]) == (.receive.args | [.tag, .context, .bytes])
        and .receive.pid == (.send.args.peer + 1) * 1000 and .send.pid == (.receive.args.peer + 1) * 1000)'
    holds 'map(select(.args.context == 4294967295 and .args.tag == 102)) | length == 6'
    holds 'map(select(.name == "receive" and .args.tag < 10 and .args.early_us > 0)) | length == 30'
    holds 'map(select(.ph == "b" or .ph == "e") | .name + .ph) | group_by(.) | map(length) == [3, 3, 6, 6]'
    holds 'any(.name == "wait" and .dur > 0)'
    holds 'any(.name == "thread_name" and .args.name == "a\"b\\c\n\ufffd")'
}

for path in shm lossy_udp; do
    define "test_${path}_stats_count_traffic" over $path counts_traffic "${path#lossy_}"
    define "test_${path}_stats_leave_matching_alone" over $path leaves_matching_alone
    define "test_${path}_trace_joins_each_send_to_its_receive" over $path traces_traffic
done
for path in shm udp; do
    for victim in first last; do
        define "test_${path}_finalize_reports_after_the_${victim}_rank_died" over $path survives_a_death "${victim}_dies"
    done
done

test_trace_keeps_count_past_a_cancelled_send() {
    TERN_TRACE=trace succeeds ternrun -n 2 ranks cancelled_then_sent
    holds "$arrows"' | map(select(.ends == 2) | [.send.args.tag, .receive.args.tag]) == [[2, 2]]'
}

test_trace_of_one_rank_disturbs_no_other() {
    only_on 0 TERN_TRACE=trace 3 traffic
    says 'the trace of 1 of 3 ranks'
    holds 'map(select(.name == "send")) | length == 13'
}

test_trace_takes_bounded_memory() {
    TERN_TRACE=trace succeeds ternrun -n 1 ranks many_messages
    (($(grep -c '"receive"' trace/*.json) == 55000)) || fail "events are missing"
}

test_trace_of_a_killed_job_can_be_joined() {
    TERN_TRACE=parts start ternrun -n 2 ranks near_misses
    await 120 '^deadlock'
    stop
    mkdir trace
    { echo '[' && grep -h ',$' parts/tern-*-rank*.json && echo '{}]'; } >trace/all.json
    holds 'map(select(.name == "send") | .args.tag) == [900, 8, 500]'
}

test_trace_refuses_a_bad_folder() {
    touch file
    TERN_TRACE=file/trace fails ternrun -n 2 ranks traffic
    says 'TERN_TRACE: cannot write in the folder file/trace: Not a directory'
}

test_trace_changes_no_outcome() {
    TERN_TRACE=trace TERN_STATS=1 succeeds ternrun -n 2 suite --quick
    says '^ok finalize'
}

run_tests "$@"
