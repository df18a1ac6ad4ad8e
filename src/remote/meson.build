sources += files(
  'batch.c',
  'checked_view.c',
  'dwarf_layout.c',
  'layout.c',
  'layout_tables.c',
  'marking.c',
  'memory_copier.c',
  'ownership.c',
  'page_cache.c',
  'ranges.c',
  'read_plan.c',
  'record.c',
  'resident.c',
  'settled.c',
  'sweep.c',
)
unit_tests += 'remote'
