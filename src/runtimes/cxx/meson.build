sources += files(
  'coroutines.c',
  'kinds.c',
  'malloc_blocks.c',
)
runtimes += 'cxx'
