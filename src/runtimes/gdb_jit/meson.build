sources += files('gdb_interface.c', 'objects.c', 'relocate.c')
runtimes += 'gdb_jit'
