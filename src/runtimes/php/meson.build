sources += files(
  'calls.c',
  'layout.c',
  'machine/aarch64.c',
  'machine/x86_64.c',
  'php.c',
)
runtimes += 'php'
