sources += files(
  'build.c',
  'code.c',
  'context.c',
  'heap.c',
  'interpreter.c',
  'inventory.c',
  'julia.c',
  'list.c',
  'machine/x86_64.c',
  'scheduler.c',
  'values.c',
  'waits.c',
)
runtimes += 'julia'
