sources += files(
  'build.c',
  'classes.c',
  'describe.c',
  'filter.c',
  'fold.c',
  'frame_names.c',
  'gathered_warnings.c',
  'groups.c',
  'intern.c',
  'process_list.c',
  'public_names.c',
  'ranges.c',
  'redact.c',
  'rename.c',
  'report.c',
  'wait.c',
)
unit_tests += ['fold', 'groups', 'ranges']
