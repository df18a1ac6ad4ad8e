sources += files(
  'awaits.c',
  'heap_search.c',
  'known_names.c',
  'runtimes.c',
  'sleepers.c',
  'verdicts.c',
)

# Runtimes are called in this order: those that read their own records before the search for
# stacks, and exact names before a perf map's.
subdir('published')
subdir('go')
subdir('julia')
subdir('python')
subdir('ruby')
subdir('php')
subdir('bash')
subdir('v8')
subdir('hotspot')
subdir('dotnet')
subdir('rust')
subdir('cxx')
subdir('unlisted')
subdir('stack_search')
subdir('gdb_jit')
subdir('perf_map')

runtime_rows = ''
foreach runtime : runtimes
  runtime_rows += 'ROW(@0@_runtime) '.format(runtime)
endforeach
configure_file(output: 'runtime_list.h', configuration: {'EACH_RUNTIME(ROW)': runtime_rows})
