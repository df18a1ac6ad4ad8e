sources += files(
  'awaited.c',
  'callbacks.c',
  'code.c',
  'defers.c',
  'go.c',
  'goroutine.c',
  'goroutines.c',
  'image.c',
  'join.c',
  'layout.c',
  'machines.c',
  'pclntab.c',
  'readings.c',
  'reflection.c',
  'waits.c',
)
runtimes += 'go'
