sources += files('scripts.c', 'unlisted.c')
runtimes += ['unlisted', 'unread_scripts']
