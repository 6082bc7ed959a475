#!/bin/bash
# A rank under no launcher, under Open MPI's, and under those that cannot serve it.
. "$(dirname "$0")/common.sh"

mpirun=(mpirun.openmpi --allow-run-as-root --oversubscribe)

test_alone() {
    succeeds rank
    is_job 1
}

test_alone_in_a_batch_allocation() {
    SLURM_JOB_ID=7 SLURM_NTASKS=4 SLURM_PROCID=0 succeeds rank
    is_job 1
    SLURM_STEP_NUM_TASKS=1 PMI_SIZE=1 succeeds rank
    is_job 1
}

test_one_of_several_without_pmix() {
    for variable in SLURM_STEP_NUM_TASKS=4 PMI_SIZE=4 PMI_PORT=host:4711; do
        exits 1 env "$variable" rank
        says "$variable.*serves no PMIx.*srun --mpi=pmix"
    done
}

test_the_server_is_out_of_reach() {
    exits 1 ternrun -n 2 unshare --net rank
    says 'cannot join .* The launcher has PMIx [0-9].*this process .*[0-9].*network namespace'
}

test_a_security_component_is_missing() {
    exits 1 ternrun -n 2 env PMIX_SECURITY_MODE=absent rank
    says 'cannot join .*"absent".*PMIX_MCA_psec=native'
}

test_ternrun_needs_no_temporary_folder() {
    mount -o remount,ro /dev/shm
    TMPDIR=/nowhere succeeds ternrun -n 2 rank
    is_job 2
}

test_ternrun_needs_the_loopback_interface() {
    exits 1 unshare --net ternrun -n 2 rank
    says 'needs the loopback interface'
}

# Hundreds of ranks that each read the topology would take seconds to start.
test_no_rank_probes_the_hardware() {
    for transport in shm udp; do
        over "$transport" succeeds ternrun -n 2 strace -f -A -o trace -e trace=open,openat suite --quick order
    done
    grep -q libtern trace
    if grep -E '/sys/(bus/pci|devices/system/cpu/cpu[0-9])|/hwloc_' trace; then fail "a rank probes"; fi
}

test_ternrun_starts_a_program_built_with_open_mpi() {
    succeeds ternrun -n 3 --mca pml ob1 --mca btl self,vader /usr/bin/python3 -c \
        'from mpi4py.MPI import COMM_WORLD as world; print(world.rank, world.allreduce(1))'
    prints '0 3' '1 3' '2 3'
}

test_mpirun() {
    succeeds "${mpirun[@]}" -n 6 rank
    is_job 6
    succeeds "${mpirun[@]}" -n 2 suite --quick order
    says '^ok finalize'
}

# Only one rank: mpirun itself may crash if others wait in a fence as the job ends.
test_mpirun_is_told_of_an_abort() {
    exits 7 "${mpirun[@]}" -n 1 sh -c 'rank abort; sleep 600'
    says 'the mesh is inside out'
}

test_mpirun_with_its_session_folder_hidden() {
    # shellcheck disable=SC2016
    "${mpirun[@]}" -n 2 unshare --mount sh -c 'mount -t tmpfs tmpfs "$0" && exec rank' "$TMPDIR" >output 2>&1 &&
        is_job 2 && return
    says 'cannot join .*PMIX_MCA_gds=hash'
}

test_ranks_do_not_outlive_mpirun() {
    start "${mpirun[@]}" -n 2 rank hang
    soon has_lines 2 ^rank
    kill -KILL "$started"
    soon none_named rank
}

run_tests "$@"
