sources += files(
  'builder.c',
  'holder_links.c',
  'interpreter_runs.c',
  'saved_stack.c',
  'script_stack.c',
  'splice.c',
  'task.c',
  'task_walk.c',
  'thread_finder.c',
  'thread_marks.c',
  'wait.c',
)
