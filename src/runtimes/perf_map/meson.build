sources += files(
  'hotspot.c',
  'hotspot_layout.c',
  'hotspot_names.c',
  'jit_runtimes.c',
  'map_file.c',
  'map_index.c',
  'perf_map.c',
)
providers += ['hotspot', 'perf_map']
unit_tests += 'perf_map'
