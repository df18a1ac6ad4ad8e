sources += files(
  'bash.c',
  'calls.c',
  'layout.c',
)
runtimes += 'bash'
