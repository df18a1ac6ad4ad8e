sources += files('demand.c', 'history.c', 'reasons.c', 'profiler.c', 'progress.c', 'stall_log.c', 'stuck.c')
unit_tests += 'progress'
