sources += files('demand.c', 'history.c', 'reasons.c', 'progress.c', 'stuck.c')
unit_tests += 'progress'
