sources += files(
  'alloc.c',
  'arena.c',
  'cgroup.c',
  'error.c',
  'escape.c',
  'file.c',
  'guard.c',
  'hash_map.c',
  'headroom.c',
  'key_map.c',
  'race_point.c',
  'shared_library.c',
  'syscall_filter.c',
  'text.c',
  'unpack.c',
  'warnings.c',
)
unit_tests += 'key_map'
