sources += files(
  'calls.c',
  'edges.c',
  'expression.c',
  'infer.c',
  'scan.c',
  'shape_from_entry.c',
  'shape_from_return.c',
  'sites.c',
  'stack_table.c',
  'step.c',
  'unwinder.c',
)
