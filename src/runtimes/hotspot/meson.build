sources += files('hotspot.c', 'layout.c', 'names.c', 'vm_structs.c')
runtimes += 'hotspot'
