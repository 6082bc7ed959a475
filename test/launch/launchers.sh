#!/bin/bash
# Jobs under a real Slurm, and under PRRTE with its newer PMIx: `make check-launchers`.
# `make check` leaves these out, since Debian's Slurm packages install services, and it has no PRRTE.
. "$(dirname "$0")/common.sh"

OPEN_MPI_5=${OPEN_MPI_5:-$("$SOURCE_DIR/contrib/conda-prefix" openmpi=5 mpi4py)} || exit
export OPEN_MPI_5

# slurmd needs the real root.
((EUID == 0)) || exec sudo --preserve-env bash "$0" "$@"
enclosure=("${enclosure[@]/#--map-root-user/--uts}")

prterun=("$OPEN_MPI_5/bin/prterun" --allow-run-as-root --map-by :OVERSUBSCRIBE)

test_prterun() {
    succeeds "${prterun[@]}" -n 6 rank
    is_job 6
    succeeds "${prterun[@]}" -n 2 suite --quick order
    says '^ok finalize'
    fails "${prterun[@]}" -n 2 rank abort
    says 'the mesh is inside out'
}

test_a_newer_pmix_in_the_ranks_than_in_ternrun() {
    succeeds ternrun -n 6 -x LD_PRELOAD="$OPEN_MPI_5/lib/libpmix.so.2" rank
    is_job 6
}

test_ranks_do_not_outlive_prterun() {
    start "${prterun[@]}" -n 2 rank hang
    soon has_lines 2 ^rank
    kill -KILL "$started"
    soon none_named rank
}

is_idle() { [[ $(sinfo --noheader --format %t) == idle ]]; }

# A cluster of one node, which ends with the test's namespaces.
start_slurm() {
    ip address add 127.0.0.2/8 dev lo
    chmod 755 . ..
    mkdir state spool
    mungekey --create --keyfile munge.key
    munged --force --key-file munge.key --socket "$PWD/munge.socket" --pid-file munge.pid \
        --log-file munge.log --seed-file munge.seed
    echo CgroupPlugin=cgroup/v1 >cgroup.conf
    export SLURM_CONF=$PWD/slurm.conf
    cat >slurm.conf <<END
ClusterName=test
SlurmctldHost=$(hostname -s)(127.0.0.1)
SlurmUser=root
AuthInfo=socket=$PWD/munge.socket
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0
StateSaveLocation=$PWD/state
SlurmdSpoolDir=$PWD/spool
TmpFS=$TMPDIR
SlurmctldPidFile=$PWD/slurmctld.pid
SlurmdPidFile=$PWD/slurmd.pid
SlurmctldLogFile=$PWD/slurmctld.log
SlurmdLogFile=$PWD/slurmd.log
NodeName=$(hostname -s) NodeAddr=127.0.0.1 CPUs=8
PartitionName=all Nodes=ALL Default=YES State=UP
END
    slurmctld
    slurmd
    soon is_idle
}

test_slurm() {
    start_slurm
    succeeds srun --mpi=pmix -n 6 rank
    is_job 6
    succeeds srun --mpi=pmix -n 2 suite --quick order
    says '^ok finalize'
    fails srun --mpi=pmix -n 2 rank abort
    says 'the mesh is inside out'

    for plugin in none pmi2; do
        fails srun --mpi="$plugin" -n 4 rank
        lines 4 'serves no PMIx.*srun --mpi=pmix'
    done

    in_batch() { sbatch --quiet --wait --ntasks 4 --output output "$@"; }
    in_batch "$SOURCE_DIR/contrib/slurm-job.sh" rank
    is_job 4
    in_batch --wrap 'rank && ternrun -n 2 rank'
    says '^rank 0 of 1,' '^rank 1 of 2,'
}

run_tests "$@"
