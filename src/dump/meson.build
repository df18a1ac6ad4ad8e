sources += files('dump.c', 'loops.c', 'process.c')
