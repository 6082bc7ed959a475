#!/bin/bash
# The standard cases on one host, over each transport and at the extremes of its settings.
# shellcheck source=test/job/runner.sh
. "$(dirname "$0")/runner.sh"

# A sample of each case, unless CHECK_FULL asks for all of it.
sample() { if full; then job "$@"; else job "$@" --quick; fi; }
faulty=(--expect packets_resent --expect packets_duplicate)

test_alone_without_a_launcher() {
    succeeds suite --quick --expect self_messages_sent
    says '^ok finalize'
}

test_shm() { over shm job 3; }
test_shm_is_the_default_within_a_host() { job 2 --quick --transport shm; }
test_shm_without_cross_memory() { TERN_SHM_CROSS_MEMORY=off over shm sample 2 --expect-no cross_memory_bytes; }
test_shm_all_rendezvous() { TERN_RNDV_SHM=0 TERN_RNDV_WINDOW=4KiB over shm job 3 --quick; }
test_shm_longest_eager() { TERN_RNDV_SHM=1MiB TERN_RNDV_WINDOW=1GiB over shm job 2 --quick; }
test_shm_no_room_for_unexpected() { TERN_UNEXPECTED_MAX=0 over shm job 3 --quick --expect sends_without_credit; }

test_udp() { over udp job 2; }
test_udp6() { over udp6 job 3 --quick; }
test_udp_with_faults() { TERN_MTU=1500 over lossy_udp sample 3 "${faulty[@]}"; }
test_udp6_with_faults() { over lossy_udp6 job 2 --quick "${faulty[@]}"; }
test_udp_all_rendezvous() { TERN_RNDV_NET=0 TERN_RNDV_WINDOW=4KiB over udp job 2 --quick; }
test_udp_longest_eager() { TERN_RNDV_NET=1MiB TERN_RNDV_WINDOW=1GiB over udp job 2 --quick; }
test_udp_no_room_for_unexpected() { TERN_UNEXPECTED_MAX=0 over lossy_udp job 2 --quick; }

test_shm_beyond_4_gib() { over shm sample 2 huge; }
full_test_shm_beyond_4_gib_without_cross_memory() { TERN_SHM_CROSS_MEMORY=off over shm job 2 huge; }
full_test_udp_beyond_4_gib() { over udp job 2 --quick huge; }

test_shm_all_to_all_of_64_ranks() { over shm job 64 all_to_all; }
full_test_shm_all_to_all_of_256_ranks() { over shm job 256 all_to_all; }
full_test_udp_all_to_all_of_256_ranks() { over udp job 256 all_to_all; }

run_tests "$@"
