sources += files(
  'census.c',
  'code.c',
  'context.c',
  'heap.c',
  'interpreter.c',
  'list.c',
  'provider.c',
  'reader.c',
  'runtime.c',
  'scheduler.c',
  'values.c',
  'waits.c',
)
providers += 'julia'
