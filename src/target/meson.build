sources += files(
  'core.c',
  'core_files.c',
  'core_notes.c',
  'descendants.c',
  'elf_image.c',
  'freezer.c',
  'live_memory.c',
  'mapped_file.c',
  'proc.c',
  'refusal.c',
  'sleep_clock.c',
  'socket_option.c',
  'target.c',
)
unit_tests += 'proc'
