sources += files('descendants.c', 'mapped_file.c', 'proc.c', 'refusal.c', 'target.c')
unit_tests += 'proc'
