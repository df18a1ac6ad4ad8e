sources += files(
  'capture.c',
  'in_place.c',
  'launch.c',
  'live_maps.c',
  'recorder.c',
  'roster.c',
  'stack_copy.c',
  'staged_stop.c',
  'survey.c',
  'syscall_rules.c',
  'tracee.c',
  'workspace.c',
)
