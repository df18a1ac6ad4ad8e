sources += files('memory.c')
