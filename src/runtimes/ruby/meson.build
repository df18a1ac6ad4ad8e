sources += files(
  'calls.c',
  'fibers.c',
  'jit.c',
  'layout.c',
  'lines.c',
  'objects.c',
  'ruby.c',
  'threads.c',
  'waits.c',
)
runtimes += 'ruby'
