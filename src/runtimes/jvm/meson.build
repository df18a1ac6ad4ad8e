sources += files('hotspot.c', 'hotspot_layout.c', 'hotspot_names.c')
providers += 'hotspot'
