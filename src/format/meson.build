sources += files(
  'finding_classes.c',
  'format.c',
  'json.c',
  'overview.c',
  'peers.c',
  'text/vitals.c',
  'text/entry.c',
  'text/findings.c',
  'text/merged.c',
  'text/parts.c',
  'text/process.c',
  'text/stack.c',
  'text/summary.c',
  'text/text.c',
)
subdir('read')
subdir('views')
