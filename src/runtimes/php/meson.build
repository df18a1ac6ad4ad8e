sources += files(
  'calls.c',
  'layout.c',
  'php.c',
)
runtimes += 'php'
