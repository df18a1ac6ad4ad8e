sources += files('jit_runtimes.c', 'map_file.c', 'map_index.c', 'perf_map.c')
runtimes += 'perf_map'
unit_tests += 'perf_map'
