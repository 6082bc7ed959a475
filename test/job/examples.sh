#!/bin/bash
# The examples give the right answers, and the tutorial's commands print what it says.
# shellcheck source=test/job/runner.sh
. "$(dirname "$0")/runner.sh"

examples=$BUILD_DIR/contrib/examples

test_hello() {
    succeeds ternrun -n 3 "$examples/hello"
    says '^hello from rank 1 of 3, over shm$' '^hello from rank 2 of 3, over shm$'
}

test_halo_gives_one_answer_on_any_number_of_ranks() {
    local alone
    alone=$("$examples/halo")
    [[ $alone =~ ^heat\ after.*:\ [1-9] ]] || fail "$alone"
    succeeds ternrun -n 3 "$examples/halo"
    says "^$alone\$"
    over udp succeeds ternrun -n 2 "$examples/halo"
    says "^$alone\$"
}

test_workers() {
    succeeds ternrun -n 4 "$examples/workers"
    says '^78498 primes below 1000000; the largest is 999983$'
    fails ternrun -n 1 "$examples/workers"
    says 'at least one worker'
}

# A code block that begins with "// NAME" is that file. In a console block, "$ " begins a command, and its
# output must contain each line that follows, where "..." stands for anything.
test_tutorial() {
    local line
    awk '/^```/ { kind = substr($0, 4); file = ""; next }
         kind == "console" { print > "session" }
         kind ~ /^c(pp)?$/ { if (file == "") file = $2; print > file }' "$SOURCE_DIR/docs/tutorial.md"
    cat >tern.pc <<END
Name: tern
Description: Tern, in its build tree
Version: 0
Cflags: -I$SOURCE_DIR/include -Wall -Wextra -Wpedantic -Werror ${SANITIZERS:+-fsanitize=$SANITIZERS}
Libs: -L$BUILD_DIR/.libs -Wl,-rpath,$BUILD_DIR/.libs -ltern
END
    while IFS= read -r line; do
        case $line in
        '$ ternrun --timeout'*)
            start bash -c "exec ternrun ${line#*--timeout * }"
            await 120 '^deadlock'
            stop
            ;;
        '$ '*) PKG_CONFIG_PATH=$PWD succeeds bash -c "${line#'$ '}" ;;
        *) [[ $(<output) == *${line//.../*}* ]] || fail "the output lacks: $line" ;;
        esac </dev/null
    done <session
}

run_tests "$@"
