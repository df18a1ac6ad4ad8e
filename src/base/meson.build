sources += files(
  'alloc.c',
  'arena.c',
  'error.c',
  'escape.c',
  'file.c',
  'hash_map.c',
  'text.c',
  'warnings.c',
)
