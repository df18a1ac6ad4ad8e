# Each harness, and the functions that it replaces. scripts/fuzz builds and runs them.
harnesses = {
  'core': ['file_open_regular'],
  'dotnet': [],
  'expression': [],
  'fibers': ['diagnosis_add_process'],
  'maps': [],
  'pclntab': ['module_read'],
  'perf_map': [],
  'proc': [],
  'report': [],
}

shared = static_library('fuzz', 'fuzz.c', include_directories: includes)
foreach name, replaced : harnesses
  link_args = ['-fsanitize=fuzzer', '-fuse-ld=lld']
  foreach function : replaced + ['guard_run']
    link_args += '-Wl,--wrap=' + function
  endforeach
  executable(
    name,
    name + '.c',
    include_directories: includes,
    link_whole: shared,
    link_with: core,
    link_args: link_args,
    dependencies: libraries,
  )
endforeach
