sources += files(
  'core.c',
  'core_files.c',
  'core_notes.c',
  'descendants.c',
  'elf_image.c',
  'freezer.c',
  'live_memory.c',
  'mapped_file.c',
  'namespace.c',
  'proc.c',
  'rank.c',
  'refusal.c',
  'selection.c',
  'sleep_clock.c',
  'socket_option.c',
  'target.c',
)
unit_tests += 'proc'
