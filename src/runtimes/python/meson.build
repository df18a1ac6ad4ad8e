sources += files('python.c')
runtimes += 'python'
