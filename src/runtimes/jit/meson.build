sources += files('gdb_interface.c', 'objects.c', 'relocate.c')
providers += 'gdb_jit'
