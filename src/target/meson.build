sources += files(
  'core.c',
  'core_files.c',
  'core_notes.c',
  'descendants.c',
  'elf_image.c',
  'mapped_file.c',
  'proc.c',
  'refusal.c',
  'target.c',
)
unit_tests += 'proc'
