sources += files(
  'async.c',
  'census.c',
  'code.c',
  'event_loop.c',
  'frames.c',
  'layout.c',
  'objects.c',
  'optimized.c',
  'positions.c',
  'promises.c',
  'properties.c',
  'scripts.c',
  'strings.c',
  'thread_pool.c',
  'v8.c',
)
runtimes += 'v8'
