cli_sources += files('command_show.c', 'load.c')
