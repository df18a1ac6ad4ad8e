sources += files(
  'cfi.c',
  'debug_search.c',
  'debuginfod.c',
  'dwarf_image.c',
  'dynamic.c',
  'elf_file.c',
  'inflate.c',
  'libc.c',
  'loaded_file.c',
  'module.c',
  'module_debug.c',
  'module_pool.c',
  'module_set.c',
  'seekable.c',
  'split_dwarf.c',
  'symtab.c',
)
unit_tests += ['guard', 'module', 'seekable']
