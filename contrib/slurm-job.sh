#!/bin/bash
# A Tern job under Slurm:
#
#   sbatch --nodes=4 --ntasks-per-node=32 contrib/slurm-job.sh ./my-program ARGUMENT...
#
#SBATCH --job-name=tern
#SBATCH --time=10
set -e

# Ranks inherit the memlock limit of the shell that ran sbatch, where it is often too low for RDMA.
# --propagate=NONE gives them that of Slurm's daemon.
launch=(srun --mpi=pmix --propagate=NONE --kill-on-bad-exit)

# Settings reach every rank through the environment. This one prints a summary at the end.
export TERN_STATS=${TERN_STATS:-1}

"${launch[@]}" "$@"
