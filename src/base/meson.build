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
  'shared_library.c',
  'text.c',
  'warnings.c',
)
