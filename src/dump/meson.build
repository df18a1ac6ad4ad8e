sources += files('dump.c', 'loops.c', 'pause_ledger.c', 'process.c', 'resample.c', 'resting.c', 'stalls.c')
