#!/bin/bash
# What a build with sanitizers runs: every standard case, small, on each path that the code has.
# shellcheck source=test/job/runner.sh
. "$(dirname "$0")/runner.sh"

test_shm() { over shm job 3 --quick; }
test_shm_without_cross_memory_or_credit() { TERN_SHM_CROSS_MEMORY=off TERN_UNEXPECTED_MAX=0 over shm job 2 --quick; }
test_udp_with_faults() { over lossy_udp job 2 --quick; }

for path in shm udp; do
    define "test_${path}_while_computing" over $path job 2 --quick sender_computes receiver_computes
    define "test_${path}_with_a_dead_rank" over $path survives killed_before_matching
done

run_tests "$@"
