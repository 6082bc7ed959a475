#!/bin/bash
# Floods, crowded cores, programs that compute, and many short jobs.
# shellcheck source=test/job/runner.sh
. "$(dirname "$0")/runner.sh"

smallest_pools=(TERN_UNEXPECTED_MAX=0 TERN_SEND_WINDOW=1 TERN_PACKET_POOL=0 TERN_UDP_BUFFER=4KiB
    TERN_RNDV_WINDOW=4KiB)

on_one_core() {
    local cores
    cores=$(taskset -cp $$)
    cores=${cores##*[ ,-]}
    succeeds taskset -c "$cores" ternrun -n "$1" suite token_ring
}

for path in shm udp; do
    define "test_${path}_flood_with_smallest_pools" with "${smallest_pools[@]}" over $path job 9 --quick flood
    define "test_${path}_bounds_unexpected_messages" with TERN_UNEXPECTED_MAX=4MiB over $path job 3 \
        bounded_memory no_starvation last_first
    define "test_${path}_mesh_with_scarce_credit" with TERN_UNEXPECTED_MAX=200KiB over $path job 8 --quick mesh_with_pauses
    define "full_test_${path}_bounds_unexpected_messages_by_default" over $path job 2 bounded_memory
    define "test_${path}_progresses_while_computing" over $path job 2 sender_computes receiver_computes
    for ranks in 2 5 16; do
        define "test_${path}_token_ring_of_${ranks}_on_one_core" over $path on_one_core $ranks
    done
    define "test_${path}_token_ring_of_16" over $path job 16 token_ring
done

test_shm_flood_from_60_ranks() { over shm job 61 --quick flood; }
test_shm_progresses_while_computing_without_cross_memory() {
    TERN_SHM_CROSS_MEMORY=off over shm job 2 --quick sender_computes receiver_computes both_compute
}
test_udp_resends_while_computing() {
    TERN_FAULTS=loss=25% TERN_RESEND_MAX=20ms over udp job 2 --count 2 --expect packets_resent \
        sender_computes receiver_computes
}
# In a network of its own, where no other test's packets can reach a port that it has taken over.
test_udp_drops_foreign_packets() {
    over udp succeeds unshare --map-root-user --net sh -c \
        'ip link set dev lo up && exec ternrun -n 2 suite foreign_packets'
    remarks_at_most 0
}

# This job sends about 20 datagrams each way, the last of them within finalize.
test_udp_ends_whichever_datagram_is_lost() {
    for lost in {1..24}; do
        TERN_FAULTS=drop=$lost over udp job 2 last_words
    done
}

test_udp_short_jobs_with_loss() {
    for seed in $(seq "$(if full; then echo 100; else echo 15; fi)"); do
        TERN_FAULTS=$heavy_faults,seed=$seed over udp job 3 last_words
    done
}

run_tests "$@"
