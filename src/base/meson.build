sources += files(
  'alloc.c',
  'arena.c',
  'error.c',
  'escape.c',
  'file.c',
  'guard.c',
  'hash_map.c',
  'shared_library.c',
  'text.c',
  'warnings.c',
)
