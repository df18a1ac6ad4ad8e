sources += files(
  'code_ranges.c',
  'demangle.c',
  'dwarf_index.c',
  'folded.c',
  'qualified_name.c',
  'scopes.c',
  'stack_names.c',
  'symbolize.c',
  'units.c',
)
