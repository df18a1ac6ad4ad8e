sources += files(
  'batch.c',
  'dwarf_layout.c',
  'layout.c',
  'memory_copier.c',
  'page_cache.c',
  'read_plan.c',
  'record.c',
)
unit_tests += 'remote'
