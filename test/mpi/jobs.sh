#!/bin/bash
# The MPI cases, in jobs of the sizes at which the algorithms differ, and the ways that a job can end.
# shellcheck source=test/job/runner.sh
source "$(dirname "$0")/../job/runner.sh"

mpi() { PRETEND_CORES=${cores:-1000} ternrun -n "$1" "$BUILD_DIR/test/mpi/suite" "${@:2}"; }

for ranks in 1 2 3 4 7; do define "test_shm_$ranks" succeeds over shm mpi "$ranks"; done
define test_lossy_udp_2 succeeds over lossy_udp mpi 2
define test_collectives_25 succeeds over shm mpi 25 'collective*'
no_boards() { NO_BOARDS=1 "$@"; }
for ranks in 4 7; do define "test_collectives_by_messages_$ranks" succeeds over shm no_boards mpi "$ranks" 'collective*'; done
crowded() { cores=1 mpi "$@"; }
define test_crowded_3 succeeds over shm crowded 3
define test_crowded_collectives_18 succeeds over shm crowded 18 'collective*'
define test_crowded_collectives_by_messages_3 succeeds over shm no_boards crowded 3 'collective*'
define full_test_crowded_collectives_by_messages_18 succeeds over shm no_boards crowded 18 'collective*'
define full_test_lossy_udp_5 succeeds over lossy_udp mpi 5
for ranks in 6 8 16 67; do define "full_test_shm_$ranks" succeeds over shm mpi "$ranks"; done

ends_well() { succeeds mpi 2 --end "$1" && says "$2"; }
ends_badly() { fails mpi 2 --end "$1" && says "$2"; }

define test_finalize_delivers ends_well outstanding 'all delivered'
define test_finalize_delivers_over_udp over lossy_udp ends_well outstanding 'all delivered'
define test_finalize_serves_freed_receives ends_well freed 'all delivered'
define test_finalize_serves_freed_receives_over_udp over lossy_udp ends_well freed 'all delivered'
define test_boards_are_bounded_agreed_on_and_freed succeeds over shm mpi 3 --end boards
define test_finalize_calls_back ends_well callback 'called back'
define test_errors_are_fatal ends_badly bad_rank 'MPI_Send: invalid rank: the destination is 2, .* 0 to 1'
define test_truncation_is_fatal ends_badly truncation 'MPI_Waitall: message truncated: .*8 bytes'
for kind in plain scattered; do
    define "test_a_freed_${kind}_receive_fails_fatally" ends_badly "freed_$kind" 'a freed request has failed: .*truncated'
done
define test_lengths_must_agree over shm ends_badly lengths 'MPI_Allreduce: .* 40000[04] bytes, but another gives it 40000[04]'
define test_unsupported_call ends_badly unsupported 'MPI_Win_fence: unsupported operation: .*libfabric provider'
define test_call_before_init ends_badly early_call 'MPI_Barrier: .*MPI_Init has not been called'
define test_call_after_finalize ends_badly late_call 'MPI_Barrier: .*MPI_Finalize has been called'

define test_abort_gives_its_code exits 42 mpi 2 --end abort

run_tests "$@"
