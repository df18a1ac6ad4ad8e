sources += files(
  'calls.c',
  'fibers.c',
  'layout.c',
  'lines.c',
  'objects.c',
  'ruby.c',
  'threads.c',
  'waits.c',
)
runtimes += 'ruby'
