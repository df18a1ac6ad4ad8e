sources += files(
  'calls.c',
  'fibers.c',
  'jit.c',
  'layout.c',
  'lines.c',
  'machine/aarch64.c',
  'machine/x86_64.c',
  'objects.c',
  'ruby.c',
  'threads.c',
  'waits.c',
)
runtimes += 'ruby'
