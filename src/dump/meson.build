sources += files('dump.c', 'process.c')
