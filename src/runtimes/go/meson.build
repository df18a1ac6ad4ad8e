sources += files('code.c', 'copy.c', 'go.c', 'goroutines.c', 'image.c', 'layout.c', 'pclntab.c')
providers += 'go'
