# shellcheck shell=bash
# Options come from --help, so that they are always those of the installed program.
_stackdump() {
    local current=$2 previous=$3 command=() words
    [[ $previous == = ]] && previous=${COMP_WORDS[COMP_CWORD - 2]}
    [[ $current == = ]] && current=
    ((COMP_CWORD > 1)) && [[ ${COMP_WORDS[1]} =~ ^(run|show|watch)$ ]] && command=("${COMP_WORDS[1]}")

    case $previous in
    -p | --pid) words=$(cd /proc && echo [0-9]*) ;;
    -f | --format) words='text json tree folded html eu-stack gdb' ;;
    --stop) words='safe all none' ;;
    --fibers) words='auto all none' ;;
    --color) words='auto always never' ;;
    --unwinder) words='libdw libunwind' ;;
    *)
        if [[ $current == -* ]]; then
            words=$("$1" "${command[@]}" --help | sed -En 's/^  (-., |    )(--[a-z-]+).*/\2/p')
        elif ((COMP_CWORD == 1)); then
            words="run show watch $(cd /proc && echo [0-9]*)"
        fi
        ;;
    esac
    mapfile -t COMPREPLY < <(compgen -W "$words" -- "$current")
}

complete -o default -F _stackdump stackdump
