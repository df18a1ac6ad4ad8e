sources += files(
  'code.c',
  'go.c',
  'goroutine.c',
  'goroutines.c',
  'image.c',
  'join.c',
  'layout.c',
  'pclntab.c',
  'reflection.c',
)
runtimes += 'go'
