#!/bin/bash
# The manual covers every function, constant, command, option and setting.
# shellcheck source=test/job/runner.sh
source "$(dirname "$0")/../job/runner.sh"

# shellcheck disable=SC2031
export TERN_DEVICES=lo
header=$SOURCE_DIR/include/tern/tern.h

render() { for page; do groff -man -Tascii -P-cbou -rLL=1000n -rHY=0 "$page"; done; }
section() { sed -n "/^$1\$/,/^[A-Z]/{/^ /p}"; }

# One function's declaration a line, whatever its layout was.
declarations() {
    grep -v '^ *#' | tr -s ' \n' ' ' | sed 's/( /(/g; s/__attribute__((noreturn)) //' | tr ';{' '\n' |
        sed -n 's/^ *\(.*tern_[a-z_]*(.*)\)$/\1/p' | sort
}

test_every_function_is_declared_as_in_the_header() {
    "${CPP:-cpp}" -P "$header" | declarations >declared
    grep -q tern_isend declared || fail 'the header was not understood'
    render "$SOURCE_DIR"/man/*.3 | section SYNOPSIS | declarations >manual
    succeeds diff declared manual

    grep -o 'tern_[a-z_]*(' declared | tr -d '(' | sort >functions
    render "$SOURCE_DIR"/man/*.3 | section NAME | sed 's/ - .*//' | grep -o 'tern_[a-z_]*' | sort >names
    succeeds diff functions names
}

test_every_constant_is_described() {
    render "$SOURCE_DIR"/man/*.3 >output
    sed -En 's/^(#define|   ) (TERN_[A-Z_]+).*/\2/p' "$header" | grep -v TERN_TERN_H >constants
    while read -r constant; do says "\b$constant\b"; done <constants
}

test_every_command_has_a_page() {
    find "$SOURCE_DIR/src" -name local.am -exec sed -En 's/^bin_(PROGRAMS|SCRIPTS) \+= //p' {} + |
        tr ' ' '\n' >commands
    grep -q tern-info commands || fail 'the commands were not found'
    render "$SOURCE_DIR"/man/*.1 | section NAME >output
    while read -r command; do says " ${command}[, ]"; done <commands
}

test_every_option_is_described() {
    for command in tern-info tern-perf; do
        render "$SOURCE_DIR/man/$command.1" | section OPTIONS >output
        $command --help | grep -Eo -e '--[a-z-]+' >options
        while read -r option; do says "$option\b"; done <options
    done
}

test_every_setting_is_described_as_the_library_has_it() {
    render "$BUILD_DIR/man/tern.7" >output
    tern-info --settings --json | jq -r '.settings[] | .name + "=", .help' >wanted
    tr -s ' ' <output >page
    while read -r text; do grep -Fq -e "$text" page || fail "tern(7) lacks: $text"; done <wanted
    says '^ +TERN_UNEXPECTED_MAX=64MiB$' '^ +TERN_LOG=warn \(live\)$' 'Values: none, error, warn, info, debug\.'
}

test_the_pages_name_only_real_settings_and_format_cleanly() {
    tern-info --settings --json | jq -r '.settings[].name' >known
    grep -o 'TERN_[A-Z_]*' "$header" >>known
    for page in "$SOURCE_DIR"/man/tern[-_]*.[13] "$BUILD_DIR/man/tern.7" "$SOURCE_DIR"/docs/{tuning,troubleshooting}.md; do
        if grep -v '^\.TH' "$page" | grep -Eo 'TERN_[A-Z_]+' | grep -Fvx -e TERN_NAME -f known; then
            fail "unknown names in $page"
        fi
        [[ $page == *.md ]] || groff -man -ww -z "$page" 2>>output
    done
    [[ ! -s output ]] || fail 'groff has warnings'
}

run_tests "$@"
