#compdef stackdump
# Options come from --help, so that they are always those of the installed program.

local -a command found
(( CURRENT > 2 )) && [[ $words[2] == (run|show|watch) ]] && command=($words[2])

case $words[CURRENT-1] in
  -p|--pid) _pids ;;
  -f|--format) compadd text json tree folded html eu-stack gdb ;;
  --stop) compadd safe all none ;;
  --fibers) compadd auto all none ;;
  --color) compadd auto always never ;;
  --unwinder) compadd libdw libunwind ;;
  --) _command_names -e ;;
  *)
    if [[ $PREFIX == -* ]]; then
      found=(${(f)"$($words[1] $command --help | sed -En 's/^  (-., |    )(--[a-z-]+).*/\2/p')"})
      compadd -a found
    elif (( CURRENT == 2 )); then
      compadd run show watch
      _pids
    else
      _files
    fi
    ;;
esac
