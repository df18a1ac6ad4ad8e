sources += files('history.c', 'progress.c', 'stuck.c')
unit_tests += 'progress'
