#!/bin/bash
# job.sh HOW: hangs in some kind of command. Each stack first prints bash's own idea of itself.

# To be called on the line that then waits.
say() {
    local index places=()
    for ((index = 1; index < ${#FUNCNAME[@]}; index++)); do
        places+=("${FUNCNAME[index]} ${BASH_SOURCE[index]} ${BASH_LINENO[index - 1]}")
    done
    (IFS='|' && echo "$1|${places[*]}"$'\nready') >&3
}

command_() {
    say "$BASHPID" && sleep 1000
    exit
}

builtin_() {
    say "$BASHPID" && read -r
}

substitution() {
    for _ in $(say $$ && sleep 1000); do :; done
}

condition() {
    [[ $(say $$ && sleep 1000) ]]
}

subshell() {
    (
        command_
    )
}

pipeline() {
    echo one | while read -r; do
        command_
    done | cat
}

loops() {
    while say $$ && sleep 1000; do :; done | { cat; }
}

sourced() {
    # shellcheck source=/dev/null
    source <(echo 'command_')
}

recursion() {
    if (($1)); then recursion $(($1 - 1)); else command_; fi
}

busy() {
    echo ready
    while :; do
        step_0
    done
}
step_0() { step_1; }
step_1() { step_2; }
step_2() { :; }

polls() {
    echo ready
    until [[ -e /no/such/file ]]; do sleep 1000; done # line: polls
}

exec 3>&1
"$@"
