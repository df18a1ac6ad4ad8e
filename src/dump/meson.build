sources += files('dump.c', 'loops.c', 'pause_ledger.c', 'process.c', 'resample.c', 'stalls.c')
