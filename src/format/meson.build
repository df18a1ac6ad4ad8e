sources += files(
  'finding_classes.c',
  'format.c',
  'json.c',
  'short_name.c',
  'text.c',
  'text_entry.c',
  'text_findings.c',
  'text_merged.c',
  'text_parts.c',
  'text_process.c',
  'text_stack.c',
)
unit_tests += 'short_name'
subdir('read')
subdir('views')
