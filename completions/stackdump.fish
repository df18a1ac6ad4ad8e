# Options come from --help, so that they are always those of the installed program.
function __stackdump_options
    set -l words (commandline -opc)
    set -l command (string match -r '^(?:run|show|watch)$' -- $words[2])
    $words[1] $command --help | string replace -rf '^  (?:-., |    )(--[a-z-]+)(?: [A-Z]+)? +(.*)' '$1\t$2'
end

function __stackdump_after
    contains -- (commandline -opc)[-1] $argv
end

complete -c stackdump -n 'string match -q -- "-*" (commandline -ct)' -fa '(__stackdump_options)'
complete -c stackdump -n 'test (count (commandline -opc)) = 1' -fa 'run show watch (__fish_complete_pids)'
complete -c stackdump -n '__stackdump_after -p --pid' -fa '(__fish_complete_pids)'
complete -c stackdump -n '__stackdump_after -f --format' -fa 'text json tree folded html eu-stack gdb'
complete -c stackdump -n '__stackdump_after --stop' -fa 'safe all none'
complete -c stackdump -n '__stackdump_after --fibers' -fa 'auto all none'
complete -c stackdump -n '__stackdump_after --color' -fa 'auto always never'
complete -c stackdump -n '__stackdump_after --unwinder' -fa 'libdw libunwind'
