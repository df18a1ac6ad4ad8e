# Each program, and the functions that it replaces. scripts/fuzz builds and runs them.
programs = {
  'code': [],
  'core': ['file_open_regular'],
  'dotnet': [],
  'elf': ['elf_file_open', 'file_open_regular', 'target_open_mapped_file', 'target_read_maps'],
  'expression': [],
  'fibers': [],
  'maps': [],
  'pclntab': ['module_read'],
  'perf_map': [],
  'proc': [
    'open64',
    'readlinkat',
    'recv',
    'waiter_still_waits',
    'sendmsg',
    'socket',
    'tracer_launch',
  ],
  'report': [],
  'structures': [
    'copied_bytes_find',
    'copied_bytes_init',
    'julia_global',
    'layout_from_dwarf',
    'map_file_read',
    'page_cache_init',
    'runtimes_detect',
    'runtimes_prepare',
  ],
}

shared = static_library('fuzz', 'support/fuzz.c', include_directories: includes)
for_cores = static_library(
  'fuzz-cores',
  ['support/as_if_live.c', 'support/reads.c', 'support/shortcuts.c', 'support/subjects.c'],
  include_directories: includes,
  dependencies: libraries,
)
foreach name, replaced : programs
  link_args = ['-fsanitize=fuzzer', '-fuse-ld=lld']
  foreach function : replaced
    link_args += '-Wl,--wrap=' + function
  endforeach
  executable(
    name,
    name + '.c',
    include_directories: includes,
    link_whole: shared,
    link_with: [for_cores, core],
    link_args: link_args,
    dependencies: libraries,
  )
endforeach
