sources += files('unlisted.c')
runtimes += 'unlisted'
