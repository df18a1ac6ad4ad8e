sources += files(
  'calls.c',
  'expression.c',
  'infer.c',
  'sites.c',
  'stack_table.c',
  'step.c',
  'unwinder.c',
)
