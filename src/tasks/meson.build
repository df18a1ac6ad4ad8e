sources += files(
  'builder.c',
  'holder_links.c',
  'saved_stack.c',
  'splice.c',
  'task.c',
  'task_walk.c',
  'thread_finder.c',
  'wait.c',
)
