sources += files('gdb_interface.c', 'objects.c', 'relocate.c', 'machine/aarch64.c', 'machine/x86_64.c')
runtimes += 'gdb_jit'
