sources += files(
  'code.c',
  'frames.c',
  'layout.c',
  'objects.c',
  'optimized.c',
  'positions.c',
  'scripts.c',
  'strings.c',
  'v8.c',
)
runtimes += 'v8'
