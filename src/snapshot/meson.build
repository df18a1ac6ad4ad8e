sources += files('copied_bytes.c', 'maps.c', 'memory.c', 'snapshot.c')
unit_tests += ['copied_bytes', 'maps']
