#!/bin/bash
# Other people's programs, unchanged, over the provider: libfabric's own tools, and whole MPI libraries.
# shellcheck source=test/job/runner.sh
source "$(dirname "$0")/../job/runner.sh"

# The launchers and fi_pingpong listen on every interface that they can see.
enclosure=("$SOURCE_DIR/contrib/two-hosts")
export FI_PROVIDER_PATH=$BUILD_DIR/src/fabric/.libs FI_PROVIDER=tern HWLOC_COMPONENTS=-gl,-opencl

test_fi_info_shows_it() {
    succeeds fi_info -p tern
    says 'provider: tern' 'type: FI_EP_RDM'
    fails fi_info -p tern -c FI_RMA
    with FI_LOG_LEVEL=warn fails fi_info -p tern -c FI_RMA
    says 'does not offer FI_RMA'
}

pingpong() {
    start fi_pingpong -p tern -e rdm -m "$1" -c -I 5 -S "$2"
    until [[ $(ss -Hltn) ]]; do
        kill -0 "$started" || fail 'the server ended before it listened'
        sleep 0.02
    done
    fi_pingpong -p tern -e rdm -m "$1" -c -I 5 -S "$2" 127.0.0.1
    finishes
    says '^[0-9.]+[km]? +5 +=5 '
}

both_pingpongs() {
    pingpong msg 64
    pingpong tagged 1000000
}

# whole_mpi CASE-TO-LEAVE-OUT COMMAND...: the command starts Python on each rank.
whole_mpi() {
    # Open MPI names files by process numbers, which repeat from one enclosure to the next.
    mount -t tmpfs tmpfs /dev/shm
    TERN_LOG=debug succeeds "${@:2}" "$SOURCE_DIR/test/fabric/whole_mpi.py" "$1"
    says '^ok files' "reaching rank [0-9] by $(printenv TERN_TRANSPORTS || echo udp)"
    never_says 'tern: .*(error|warning):'
}

open_mpi=(--allow-run-as-root --oversubscribe --bind-to none --mca pml cm --mca mtl ofi
    --mca mtl_ofi_provider_include tern -x FI_PROVIDER -x FI_PROVIDER_PATH)

# The one-sided component of Open MPI 4 that uses the provider cannot be had together with threads.
debian_open_mpi() { whole_mpi one_sided mpirun.openmpi "${open_mpi[@]}" -n 3 /usr/bin/python3 -m mpi4py; }

test_debian_open_mpi_across_hosts() {
    whole_mpi threads across 2+1 "${open_mpi[@]}" --mca osc pt2pt /usr/bin/python3 -m mpi4py \
        -rc thread_level=single
    says 'reaching rank [0-9] by shm'
}

open_mpi_5() {
    whole_mpi none "$OPEN_MPI_5/bin/mpirun" "${open_mpi[@]}" -n 3 "$OPEN_MPI_5/bin/python" -m mpi4py
}

mpich_5() {
    MPIR_CVAR_CH4_NETMOD=ofi MPIR_CVAR_NOLOCAL=1 \
        whole_mpi none "$MPICH_5/bin/mpiexec" -launcher fork -n 3 "$MPICH_5/bin/python" -m mpi4py
}

for path in shm lossy_udp; do
    define "test_fi_pingpong_over_$path" over $path both_pingpongs
    define "test_debian_open_mpi_over_$path" over $path debian_open_mpi
    define "full_test_open_mpi_5_over_$path" over $path open_mpi_5
    define "full_test_mpich_5_over_$path" over $path mpich_5
done

test_a_bad_setting_is_named_under_open_mpi() {
    TERN_RNDV_SHM=plenty fails mpirun.openmpi "${open_mpi[@]}" -n 2 /usr/bin/python3 -c 'from mpi4py import MPI'
    says '^tern: error: .*TERN_RNDV_SHM'
}

# Here, because there is no network inside a test.
if full && [[ -z ${MPICH_5:-} ]]; then
    MPICH_5=$("$SOURCE_DIR/contrib/conda-prefix" mpich=5 mpi4py) || exit
    OPEN_MPI_5=$("$SOURCE_DIR/contrib/conda-prefix" openmpi=5 mpi4py) || exit
    export MPICH_5 OPEN_MPI_5
fi

run_tests "$@"
