sources += files(
  'code_ranges.c',
  'demangle.c',
  'dwarf_index.c',
  'qualified_name.c',
  'symbolize.c',
  'units.c',
)
