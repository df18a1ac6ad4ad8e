sources += files(
  'build.c',
  'describe.c',
  'filter.c',
  'fold.c',
  'frame_names.c',
  'groups.c',
  'ranges.c',
  'report.c',
)
