#!/bin/bash
# Programs, containers and settings as they really are. User namespaces stand in for root.
# shellcheck source=test/job/runner.sh
. "$(dirname "$0")/runner.sh"
side_by_side=4

# ---- The host process ----

for path in shm udp; do
    for case in leaves_process_alone leaves_signals_to_program forks many_descriptors; do
        define "test_${path}_$case" over $path job 2 $case
    done
    define "test_${path}_under_a_storm_of_signals" over $path job 2 --quick interrupted_calls stream synchronous threads
done

test_alone_leaves_process_alone() { succeeds suite leaves_process_alone; }

test_one_host_opens_no_port() {
    job 2 list_ports
    over udp succeeds ternrun -n 2 suite list_ports
    says '^port '
}

# ---- Containers ----

# The job shares memory and passes, with at most one notice.
works() {
    EXPECTED_TRANSPORT=shm succeeds "$@"
    says '^ok finalize'
    remarks_at_most 1
}

# Without the privilege that lets root attach to any process.
unprivileged=(unshare --map-user=1000 --map-group=1000)
# Each rank is then process 1 with the same addresses: one that attached by number would read itself.
own_container=(unshare --map-current-user --pid --ipc --fork --kill-child --mount-proc setarch -R)

test_cross_memory_denied() {
    works ternrun -n 3 suite --quick --expect-no cross_memory_bytes cross_memory_denied sizes both_compute
}
test_cross_memory_denied_to_one_rank() {
    # shellcheck disable=SC2016
    works ternrun -n 2 sh -c 'exec suite $([ "$PMIX_RANK" = 0 ] && echo cross_memory_denied || echo many_descriptors)'
}
test_newer_system_calls_denied() { works ternrun -n 2 suite --quick newer_calls_denied threads both_compute; }
test_rank_becomes_undumpable() { works "${unprivileged[@]}" ternrun -n 3 suite becomes_undumpable; }
test_ranks_in_separate_containers() { works ternrun -n 3 "${own_container[@]}" suite --quick sizes both_compute; }

# with_dev_shm SETUP COMMAND...: in a mount namespace of its own.
with_dev_shm() { works unshare --map-root-user --mount sh -c "$1"' && exec "$@"' sh "${@:2}"; }

test_tiny_dev_shm() { with_dev_shm 'mount -t tmpfs -o size=1m tmpfs /dev/shm' ternrun -n 32 suite all_to_all; }
test_read_only_dev_shm() { with_dev_shm 'mount -t tmpfs -o ro tmpfs /dev/shm' ternrun -n 2 suite --quick sizes; }
test_full_dev_shm() {
    with_dev_shm 'mount -t tmpfs -o size=64k tmpfs /dev/shm && fallocate -l 64k /dev/shm/filler' \
        ternrun -n 4 suite --quick stream
}
test_ranks_with_separate_dev_shm() {
    works ternrun -n 2 unshare --map-root-user --mount --ipc sh -c \
        'mount -t tmpfs tmpfs /dev/shm && exec unshare --map-user='"$(id -u)"' --map-group='"$(id -g)"' suite --quick stream'
}

test_two_jobs_with_equal_process_numbers() {
    local name jobs=()
    for name in first second; do
        mkdir $name
        (cd $name && TMPDIR=$PWD works "${own_container[@]}" ternrun -n 2 suite --quick stream sizes) &
        jobs+=($!)
    done
    for name in "${jobs[@]}"; do wait "$name" || fail "$(cat ./*/output)"; done
}

# ---- Settings ----

# rank_1_has 'NAME=VALUE...' N SUITE_ARGUMENT...
rank_1_has() {
    # shellcheck disable=SC2016
    ternrun -n "$2" sh -c 'if [ "$PMIX_RANK" = 1 ]; then export $0; fi; exec suite "$@"' "$1" "${@:3}"
}

unusual='TERN_RNDV_SHM=100 TERN_RNDV_NET=100 TERN_RNDV_WINDOW=4KiB TERN_UNEXPECTED_MAX=1KiB TERN_SHM_CROSS_MEMORY=off'
unusual+=' TERN_MTU=600 TERN_SEND_WINDOW=4 TERN_ACK_COUNT=1 TERN_ACK_DELAY=0'
for path in shm udp; do
    define "test_${path}_ranks_with_different_settings" over $path succeeds rank_1_has "$unusual" 3 --quick stream ping_pong
done

test_ranks_with_no_shared_transport_fail_at_init() {
    TERN_DEVICES=lo TERN_TRANSPORTS=shm fails rank_1_has TERN_TRANSPORTS=udp 2 stream
    says 'init: .*rank [01]' TERN_TRANSPORTS
}

test_misspelt_setting_warns_once_for_the_job() {
    TERN_RNDV_SMH=1k TERN_UDP_BUFFER=1MiB succeeds ternrun -n 4 suite all_to_all
    says 'TERN_RNDV_SMH.*TERN_RNDV_SHM'
    remarks_at_most 1
}

test_bad_setting_on_one_rank_ends_the_job() {
    fails rank_1_has TERN_RNDV_WINDOW=lots 2 all_to_all
    says 'TERN_RNDV_WINDOW'
    never_says 'deadline passed'
}

run_tests "$@"
