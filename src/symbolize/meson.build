sources += files(
  'demangle.c',
  'dwarf_index.c',
  'qualified_name.c',
  'symbolize.c',
)
