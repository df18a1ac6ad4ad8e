sources += files('history.c', 'place.c', 'progress.c', 'stuck.c')
unit_tests += 'progress'
