#!/bin/bash
# ternrun's command line, binding, input and output.
# shellcheck disable=SC2016 # the ranks' shells expand these
. "$(dirname "$0")/common.sh"

test_runs_jobs_of_any_size() {
    for size in 1 2 5 32; do
        succeeds ternrun -n "$size" rank
        is_job "$size"
        lines $((2 * size)) .
    done
}

full_test_runs_256_ranks_with_the_usual_limit_on_files() {
    ulimit -Sn 256
    succeeds ternrun -n 256 rank
    is_job 256
}

test_runs_inside_a_job() {
    succeeds ternrun -n 1 ternrun -n 3 rank
    is_job 3
}

test_help_and_version() {
    succeeds ternrun --version
    says '^ternrun \(Tern\) [0-9]+\.[0-9]+\.[0-9]+$'
    succeeds ternrun --help
    grep -Eo -e '--[a-z-]+' output | while read -r option; do
        grep -qF -e "${option//-/\\-}" "$SOURCE_DIR/man/ternrun.1" || fail "the manual lacks $option"
    done
}

test_refuses_a_bad_command_line() {
    refuses() { exits 2 ternrun "${@:2}" && says "$1" && lines 1 .; }
    refuses 'no program'
    refuses 'no program' -n 2 true :
    refuses 'no program' -- true :
    refuses '-n needs a value' -n
    refuses 'unknown option --frobnicate' --frobnicate true
    for count in 0 -1 two 1.5 99999 99999999999999999999; do refuses 'from 1 to 4096' -n "$count" true; done
    refuses 'more than 4096' -n 4096 true : true
    refuses '--bind-to takes none, .* not "cores"' --bind-to cores true
    refuses '--timeout takes a time' --timeout soon true
    refuses 'cannot enter /nowhere' --wdir /nowhere true
}

test_names_a_program_that_cannot_run() {
    exits 127 ternrun -n 2 sleep 600 : -n 4 no-such-program
    prints 'ternrun: cannot run no-such-program: No such file or directory'
    touch plain
    exits 126 ternrun -n 4 ./plain
    prints 'ternrun: cannot run ./plain: Permission denied'
}

test_finds_a_program_here_when_path_is_denied() {
    mkdir denied
    touch denied/program
    PATH=$PWD/denied:$PATH exits 126 ternrun -n 1 program
    cp /bin/echo program
    PATH=$PWD/denied:$PATH succeeds ternrun -n 1 program found
    prints found
}

test_names_the_limit_on_files() {
    ulimit -n 64
    exits 1 ternrun -n 100 true
    says 'need 332 open files, but the limit is 64'
}

test_says_that_other_hosts_need_another_launcher() {
    printf '# this one\nlocalhost slots=4\n' >hosts
    succeeds ternrun --hostfile hosts -H "LOCALHOST:2,$(hostname)" -n 2 true
    echo node17 >>hosts
    for option in '--hostfile hosts' '-f hosts' '-H localhost,node17:4' '-hosts node17'; do
        # shellcheck disable=SC2086
        exits 2 ternrun $option -n 2 true
        says '"node17".*this host only.*srun --mpi=pmix'
    done
}

test_takes_mpiruns_spellings() {
    mkdir elsewhere
    KEPT=k succeeds ternrun --allow-run-as-root --oversubscribe -np 2 -x KEPT -x 'A=a b' -genv B b --mca pml ob1 \
        --bind-to NONE --map-by core:OVERSUBSCRIBE -wdir elsewhere --tag-output \
        sh -c 'echo $KEPT $A $B $OMPI_MCA_pml ${PWD##*/} "$@"' sh -n 7 --help
    prints '['{0,1}'] k a b b ob1 elsewhere -n 7 --help'
}

test_runs_several_programs() {
    local show='echo $PMIX_RANK $0 $ALL $OWN'
    succeeds ternrun -x ALL=all -env OWN first -n 2 sh -c "$show" a : sh -c "$show" b : -x OWN=last -n 1 sh -c "$show" c
    prints '0 a all first' '1 a all first' '2 b all' '3 c all last'
    succeeds ternrun -n 2 -- rank : -n 3 -- rank
    is_job 5
}

test_ranks_inherit_what_ternrun_did() {
    ulimit -Sn 500
    local show='ulimit -n; trap; grep SigBlk /proc/self/status; ls /proc/self/fd; env | grep HWLOC'
    env --ignore-signal=HUP bash -c "$show" >expected
    succeeds env --ignore-signal=HUP ternrun -n 1 bash -c "$show" : true
    diff expected output
}

# binds 'CPUS...' OPTION...: on two packages, of four cores with two threads each.
binds() {
    env -u HWLOC_COMPONENTS HWLOC_SYNTHETIC='package:2 numa:1 l3:2 core:2 pu:2' \
        ternrun --report-bindings "${@:2}" true >output 2>&1 || :
    local bound
    bound=$(sed -n 's/^ternrun: rank [0-9]* is \(bound to CPUs \|not \)//p' output | sed s/bound/-/ | xargs)
    [[ $bound == "$1" ]] || fail "${*:2} binds to $bound, not $1"
}

test_places_ranks() {
    binds '-' -n 1
    binds '0-1 2-3 4-5' -n 3
    binds '0-1 2-3 4-5 6-7 8-9 10-11 12-13 14-15'
    binds '0 1 2 3 4 5 6 7 8' -n 9
    binds '- - - - - - - - - - - - - - - - -' -n 17
    binds '0 1 2' -n 3 --use-hwthread-cpus
    binds '- -' -n 2 --bind-to none
    binds '0-1 8-9 2-3' -n 3 --map-by socket
    binds '0-7 8-15 0-7' -n 3 --bind-to package
    binds '0-7 0-7' -n 2 --bind-to numa --map-by core
    binds '0-3 4-7' -n 2 --bind-to l3cache
    binds '0-3 8-11 4-7' -n 3 --map-by numa:PE=2
    binds '0-7 8-15' --cpus-per-rank 4
    OMP_NUM_THREADS=3 binds '0-5 6-11' -n 2
    binds '- -' -n 2 -x OMP_NUM_THREADS=16
}

test_binds_within_its_own_cpus() {
    local last
    last=$(grep -Po 'Cpus_allowed_list:.*?\K[0-9]+$' /proc/self/status)
    succeeds taskset -c "$last" ternrun -n 2 --bind-to core grep Cpus_allowed_list /proc/self/status
    lines 2 "\\s$last\$"
    succeeds ternrun -n 2 --bind-to hwthread --report-bindings -l grep Cpus_allowed_list /proc/self/status
    for rank in 0 1; do says "^\\[$rank\\] .*\\s$(sed -n "s/.*rank $rank is bound to CPUs //p" output)\$"; done
}

test_rank_0_alone_reads_the_input() {
    succeeds ternrun -n 3 -l cat <<<hello
    prints '[0] hello'
    ternrun -n 2 rank <&- >&- 2>output
}

test_keeps_the_streams_apart() {
    ternrun -n 2 sh -c 'echo out; echo err >&2' >out 2>output
    prints err err
    mv out output
    prints out out
}

test_never_mixes_lines() {
    # awk's stdio cuts its output into blocks, in mid-line.
    succeeds ternrun -n 4 awk 'BEGIN { for (i = 0; i < 20000; ++i) print ENVIRON["PMIX_RANK"], i, "of one line" }'
    awk '$0 != $1 " " seen[$1]++ " of one line" { exit 1 } END { exit NR != 80000 }' output
}

test_passes_bytes_unchanged() {
    head -c 3M /dev/urandom | tr -d '\n' >bytes
    ternrun -n 1 cat bytes : true | cmp - bytes
}

test_tags_every_line() {
    succeeds ternrun -n 2 -l printf 'one\n\nunfinished'
    prints '['{0,1}'] '{one,,unfinished}
}

test_shows_a_prompt() {
    mkfifo input
    exec 3<>input
    start sh -c 'exec ternrun -n 1 sh -c "printf Name:; read name; echo \" \$name\"" : true <input'
    await 60 Name:
    echo Tern >&3
    finishes
    prints 'Name: Tern'
}

test_ranks_see_a_terminal_if_there_is_one() {
    for tag in '' -l; do
        succeeds script -qec "ternrun -n 2 $tag sh -c 'test -t 1 && echo terminal'" /dev/null
        lines 2 terminal
    done
}

test_loses_nothing_at_the_end_for_a_slow_terminal() {
    script -qec 'ternrun -n 1 -l seq 30000' /dev/null | { sleep 0.3 && tr -d '\r'; } >output
    seq -f '[0] %g' 30000 | cmp - output
}

all_stopped() { ! grep -q '^State:.[^T]' "/proc/$started"/task/*/status; }

# Two lines are half read when a third finds the reader's pipe full. Their ends come while ternrun waits for it.
test_keeps_lines_whole_for_a_slow_reader() {
    writes() { printf %b "$2" >"/proc/$(<"pid$1")/fd/1"; }
    mkfifo pipe gate
    exec 3<>pipe 4<>gate
    dd if=/dev/zero of=pipe oflag=nonblock 2>/dev/null || :
    ternrun -n 3 -l sh -c 'exec <gate; echo $$ >pid$PMIX_RANK; read _' >pipe 3>&- 4>&- &
    started=$!
    soon test -s pid0 -a -s pid1 -a -s pid2
    kill -STOP "$started"
    soon all_stopped
    writes 0 'one ' && writes 1 'two ' && writes 2 'three\n'
    kill -CONT "$started"
    sleep 0.5 # longer than ternrun waits for the end of a line
    writes 0 'whole\n' && writes 1 'whole\n'
    printf '\n\n\n' >&4
    exec 5<pipe 3>&-
    tr -d '\0' <&5 >output
    finishes
    prints '[0] one whole' '[1] two whole' '[2] three'
}

test_ends_when_its_reader_does() {
    { ternrun -n 2 yes 2>output || echo $? >status; } | head -n 1 >/dev/null
    [[ $(<status) == 141 && ! -s output ]]
}

test_fails_if_output_is_lost() {
    exits 1 sh -c 'ternrun -n 2 echo result >/dev/full'
    says 'cannot write .*No space left'
}

run_tests "$@"
