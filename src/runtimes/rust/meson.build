sources += files(
  'cleanups.c',
  'futures.c',
  'guards.c',
  'rust.c',
  'task_kinds.c',
  'thread_waits.c',
  'tokio.c',
  'workers.c',
)
runtimes += 'rust'
